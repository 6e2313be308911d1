"""A stream as a message, worked out apart from the gateway's own code."""

import copy
import json


def fold(events):
    message, inputs = {}, {}
    for event in copy.deepcopy(events):
        match event:
            case {"type": "message_start"}:
                message = event["message"]
            case {"type": "content_block_start"}:
                message["content"].append(event["content_block"])
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                block, kind = message["content"][index], delta.pop("type")
                if kind == "input_json_delta":
                    inputs[index] = inputs.get(index, "") + delta["partial_json"]
                elif kind == "citations_delta":
                    block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
                else:
                    block.update({key: block.get(key, "") + part for key, part in delta.items()})
            case {"type": "content_block_stop", "index": index} if inputs.get(index):
                message["content"][index]["input"] = json.loads(inputs[index])
            case {"type": "message_delta"}:
                message.update(event["delta"])
                message["usage"].update(event["usage"])
    return message
