"""Whole requests, batches and agents, put to the rules. All three faces get their findings here."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs

from secondchair.policy import uses
from secondchair.policy.finding import Edit, Finding, unexcused
from secondchair.policy.models import Named, advisor_models, agent_models, request_models
from secondchair.policy.rules import Rules
from secondchair.policy.uses import Use
from secondchair.wire import shapes
from secondchair.wire.codec import Json, convert
from secondchair.wire.errors import ApiError, dotted
from secondchair.wire.request import COUNT_TOKENS, MESSAGES, Located, Request, notable_blocks

BATCHES = "/v1/messages/batches"
AGENTS = "/v1/agents"


class _Partial(Struct, gc=False):
    model: shapes.Name | None = None
    messages: list[Any] | None = None
    tools: list[shapes.Tool] | None = None


class _BatchItem(Struct):
    params: Json


class _Batch(Struct):
    requests: list[_BatchItem] = []


class Policy(Rules):
    """`check*` give what stands in a request's way. `judge*` add what `allow` lets through."""

    def check(self, body: Json | None, endpoint: str = MESSAGES) -> list[Finding]:
        """Any request, whole or in part. A value of the wrong type raises ApiError."""
        return unexcused(self.judge(body, endpoint))

    def check_tool(self, definition: Json, executor: str | None = None) -> list[Finding]:
        convert(definition, shapes.Tool)
        tools: list[Located] = [((), definition)]
        advisors = advisor_models(tools)
        pairs = self._judge_pairs([((), executor)] if executor else [], advisors)
        return unexcused([*self._judge_names(advisors), *pairs, *self.judge_tools(tools)])

    def judge(self, body: Json | None, endpoint: str) -> list[Finding]:
        found = self.judge_platform()
        if endpoint != MESSAGES:
            if not (plain := uses.plain_path(endpoint)):
                return found + self.judge_uses([Use((), endpoint, None, "endpoint")])
            endpoint = plain
            found += self.judge_uses([uses.in_endpoint(self.catalog, endpoint)])
        if body is None:
            return found
        if endpoint in (MESSAGES, COUNT_TOKENS):
            return found + self._judge_request(body)
        if endpoint == BATCHES:
            return found + list(self._judge_batch(body))
        return found + self._judge_models(*agent_models(body))

    def _judge_request(self, body: Json) -> list[Finding]:
        request = partial_request(body)
        tools = uses.special_tools(request.definitions())
        found = self._judge_models(*request_models(body, tools)) + self.judge_body(request)
        return found + self.judge_tools(tools) if tools else found

    def _judge_batch(self, body: Json) -> Iterator[Finding]:
        for path, params in batch_items(body):
            try:
                found = self._judge_request(params)
            except ApiError as error:
                raise ApiError(400, f"{dotted(path)}.{error.message}") from None
            for each in found:
                edit = each.edit and Edit((*path, *each.edit.path), each.edit.value)
                yield structs.replace(each, path=(*path, *each.path), edit=edit)

    def _judge_models(self, executors: list[Named], advisors: list[Named]) -> list[Finding]:
        found = list(self._judge_names(executors + advisors))
        return [*found, *self._judge_pairs(executors, advisors)] if advisors else found

    def _judge_names(self, names: list[Named]) -> Iterator[Finding]:
        for path, name in names:
            yield from self.judge_model(path, name, self.catalog.find(name))

    def _judge_pairs(self, executors: list[Named], advisors: list[Named]) -> Iterator[Finding]:
        find = self.catalog.find
        known = {model.id: model for _, name in executors if (model := find(name))}
        for path, advisor in advisors:
            for executor in known.values():
                yield from self.judge_pair(path, executor, find(advisor))


def partial_request(body: Json) -> Request:
    """A body that may lack fields, with the types of those that the policy reads checked."""
    messages = convert(body, _Partial).messages
    return Request(MESSAGES, body, None, (), notable_blocks(messages) if messages else [])


def batch_items(body: Json) -> list[Located]:
    items = convert(body, _Batch).requests
    return [(("requests", index, "params"), item.params) for index, item in enumerate(items)]
