import pytest

from tests.lint.running import assert_as_marked

BOTH = {
    "a tool written in the call": """
        await client.messages.create({
          model: "claude-sonnet-4-6", max_tokens: 9, messages,
          tools: [
            { type: 'web_search_20260209', name: 'web_search' }, // => dynamic_filtering
            { type: "web_fetch_20260209", name: "web_fetch", allowed_callers: ["direct"] },
          ],
        }, { timeout: 5 });
    """,
    "constants, templates and shorthand": """
        const date = "20260209", type = `web_search_${date}`;
        export const a = Object.freeze({ type, name: "web_search" }); // => dynamic_filtering
        const { model } = { model: "claude-fable-5" };
        client.messages.stream({ model, messages }); // => model_retention
    """,
    "spreads": """
        const base = { type: "web_search_20260209", name: "web_search" };
        const safe = { ...base, allowed_callers: ["direct"] };
        const maybe = { ...base, ...(strict && { allowed_callers: ["direct"] }) };
        const open = { ...safe, ...overrides }; // => unverified
    """.replace('"web_search" };', '"web_search" }; // => dynamic_filtering'),
    "lists built by methods": """
        const plain = [{ type: "web_fetch_20260209" }];
        const pinned = plain.map(t => ({ ...t, allowed_callers: ["direct"] }));
        const tools = pinned.concat([]);
        if (deep) tools.push({ type: "advisor_20260301",
          model: "claude-haiku-4-5" }); // => invalid_pair
        client.beta.messages.create({ model: "claude-opus-4-8", messages, tools });
    """,
    "the environment": """
        const model = process.env.MODEL ?? "claude-sonnet-4-6"; // => unverified
        export const ask = async (messages) => client.messages.create({ model, messages });
    """,
    "a variable that a function changes": """
        let model = "claude-sonnet-4-6";
        function ask() { client.messages.create({ model, messages }); } // => model_retention
        function upgrade() { model = "claude-fable-5"; }
    """,
    "a tool runner": """
        const tools = [betaZodTool({ name: "a", inputSchema, run: (input) => input })];
        const settings = { model: "claude-sonnet-4-6", max_iterations: 3, messages, tools };
        client.beta.messages.toolRunner(settings); // => threads
        client.beta.messages.toolRunner({ ...settings, thread: false });
    """,
    "the Vercel AI SDK": """
        await generateText({
          model: anthropic("claude-opus-4-8"), prompt,
          tools: {
            a: anthropic.tools.webSearch_20260209({ maxUses: 2 }), // => dynamic_filtering
            b: anthropic.tools.webFetch_20260209({ allowedCallers: ["direct"] }),
            c: anthropic.tools.advisor_20260301({ model: "claude-haiku-4-5" }), // => invalid_pair
            d: anthropic.tools.codeExecution_20260120(), // => code_execution
            e: anthropic.tools.toolSearchBm25_20251119(),
            f: tool({ inputSchema, execute }),
          },
        });
    """,
    "a body for fetch": """
        fetch(url, { body: JSON.stringify({ model: "claude-sonnet-4-6", max_tokens: 9, messages,
          container: "container_1" }) }); // => code_execution
    """,
    "other vendors": """
        import Anthropic from "@anthropic-ai/sdk";
        twilio.messages.create({ body, to });
        const mail = new Mailgun();
        mail.messages.create(domain, { from, to });
        // { type: "web_search_20260209" }
    """,
}

TYPESCRIPT = """
    type Search = { type: "web_search_20260209" };
    interface Run { type: "code_execution_20260120" }
    enum Model { Best = "claude-fable-5" }
    const a = { type: "web_fetch_20260209" as const } satisfies Tool; // => dynamic_filtering
    class Assistant {
      private readonly tools: Tool[] = [{ type: "web_search_20260318" }]; // => dynamic_filtering
      ask(messages: Message[]): Promise<Reply> {
        return this.client!.messages.create({ model: Model.Best, // => model_retention
          messages, tools: this.tools });
      }
    }
"""


@pytest.mark.parametrize("suffix", ["js", "ts", "tsx"])
@pytest.mark.parametrize("case", BOTH)
def test_javascript_is_judged_as_what_it_would_send(case, suffix):
    assert_as_marked(f"app.{suffix}", BOTH[case])


def test_types_are_not_taken_for_values():
    assert_as_marked("app.ts", TYPESCRIPT)


@pytest.mark.parametrize("suffix", ["jsx", "tsx"])
def test_tools_are_found_inside_markup(suffix):
    page = '<Chat tools={[{ type: "web_search_20260209" }]} /> // => dynamic_filtering'
    assert_as_marked(f"page.{suffix}", page)


@pytest.mark.parametrize("suffix", ["jsx", "tsx"])
def test_a_bare_ampersand_in_markup_is_no_syntax_error(suffix):
    page = """
        const page = <a href="?a=1&b=2">R&D, Q & A &amp; {flags & 1 && <b>more</b>}</a>;
        const tool = { type: "web_search_20260209" }; // => dynamic_filtering
    """
    assert_as_marked(f"page.{suffix}", page)


@pytest.mark.parametrize("suffix", ["mjs", "ts"])
def test_syntax_that_is_newer_than_the_grammar(suffix):
    code = """
        import source wasm from "./a.wasm";
        import source from "./source.js";
        import defer * as slow from "./slow.js";
        export * from "./a.json" with { type: "json" };
        for (using file of files) {}
        for (await using file of files) {
          send({ type: "web_search_20260209" }); // => dynamic_filtering
        }
    """
    assert_as_marked(f"app.{suffix}", code)


@pytest.mark.parametrize(
    "line",
    [
        'import Claude from "@anthropic-ai/sdk"',
        'import Claude, { toFile } from "@anthropic-ai/sdk"',
        'import { Anthropic as Claude } from "@anthropic-ai/sdk"',
        'const Claude = require("@anthropic-ai/sdk")',
    ],
)
def test_the_client_is_known_under_another_name(line):
    code = f"""
        {line};
        new Claude().files.upload(report); // => files
        new GoogleGenAI().files.upload(report);
    """
    assert_as_marked("app.js", code)
