"""One model-written conversation, as each format logs it.

The user asks for the tides, a call for Hull fails, and the model then calls a tool that it was not
offered.
"""

import json

INVENTED = "book_ferry"
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}}
TOOL = {"name": "tides", "description": "Tide times", "parameters": SCHEMA}
OPENAI_TOOL = {"type": "function", "function": TOOL}
HULL, LEITH = {"port": "Hull"}, {"port": "Leith"}
SYSTEM = {"role": "system", "content": "Be brief."}
USER = {"role": "user", "content": "Tides?"}


def assistant(*blocks, **keys):
    return {"role": "assistant", "content": list(blocks), **keys}


def openai_call(id, name, arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return assistant(tool_calls=[{"id": id, "type": "function", "function": function}])


FIRST, LAST = openai_call("a", "tides", HULL), openai_call("b", INVENTED, LEITH)
RESULT = {"role": "tool", "tool_call_id": "a", "content": "Error: closed"}
CHAT = [SYSTEM, USER, FIRST, RESULT | {"is_error": True}]


def lc(kind, **kwargs):
    path = ["langchain", "schema", "messages", kind]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": kwargs}


def lc_call(id, name, arguments):
    return {"content": "", "tool_calls": [{"name": name, "args": arguments, "id": id}]}


LC_RESULT = {"content": "Error: closed", "tool_call_id": "a", "status": "error"}
LC_MESSAGES = [
    ("system", {"content": "Be brief."}),
    ("human", {"content": "Tides?"}),
    ("ai", lc_call("a", "tides", HULL)),
    ("tool", LC_RESULT),
    ("ai", lc_call("b", INVENTED, LEITH)),
]


def otel(role, **part):
    return {"role": role, "parts": [part]}


OTEL_INPUT = [
    otel("user", type="text", content="Tides?"),
    otel("assistant", type="tool_call", id="a", name="tides", arguments=HULL),
    otel("tool", type="tool_call_response", id="a", response="Error: closed"),
]
OTEL_CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
    "gen_ai.tool.definitions": json.dumps([{"type": "function", **TOOL}]),
    "gen_ai.input.messages": json.dumps(OTEL_INPUT),
    "gen_ai.output.messages": json.dumps(
        [otel("assistant", type="tool_call", id="b", name=INVENTED, arguments=LEITH)]
    ),
}
OTEL_TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": "a"}


def otlp(attributes):
    """An export in which a span of a failed tool comes before the span with these attributes."""

    def span(id, attributes, code):
        pairs = [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()]
        ids = {"traceId": "t", "spanId": id, "startTimeUnixNano": id}
        return {**ids, "attributes": pairs, "status": {"code": code}}

    spans = [span("2", attributes, 0), span("1", OTEL_TOOL, 2)]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def numbered(prefix, *members):
    return {f"{prefix}.{n}.{k}": v for n, member in enumerate(members) for k, v in member.items()}


def traceloop_call(id, name, arguments):
    call = {"id": id, "name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", **numbered("tool_calls", call)}


def openinference(*messages):
    return [{f"message.{key}": value for key, value in m.items()} for m in messages]


def openinference_call(id, name, arguments):
    call = {"id": id, "function.name": name, "function.arguments": json.dumps(arguments)}
    nested = {f"tool_call.{key}": value for key, value in call.items()}
    return {"role": "assistant", **numbered("tool_calls", nested)}


def vercel_call(id, name, arguments, **keys):
    return {"type": "tool-call", "toolCallId": id, "toolName": name, "input": arguments, **keys}


VERCEL_OUTPUT = {"type": "error-text", "value": "Error: closed"}
VERCEL_RESULT = {"type": "tool-result", "toolCallId": "a", "output": VERCEL_OUTPUT}
VERCEL_MESSAGES = [
    SYSTEM,
    USER,
    assistant(vercel_call("a", "tides", HULL)),
    {"role": "tool", "content": [VERCEL_RESULT]},
]
VERCEL_TOOLS = {"tides": {"description": "Tide times", "inputSchema": {"jsonSchema": SCHEMA}}}


def bedrock_call(id, name, arguments):
    return assistant({"toolUse": {"toolUseId": id, "name": name, "input": arguments}})


BEDROCK_RESULT = {"toolUseId": "a", "content": [{"text": "Error: closed"}], "status": "error"}
BEDROCK_SPEC = {"name": "tides", "description": "Tide times", "inputSchema": {"json": SCHEMA}}
BEDROCK_REQUEST = {
    "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
    "messages": [
        {"role": "user", "content": [{"text": "Tides?"}]},
        bedrock_call("a", "tides", HULL),
        {"role": "user", "content": [{"toolResult": BEDROCK_RESULT}]},
    ],
    "toolConfig": {"tools": [{"toolSpec": BEDROCK_SPEC}]},
}
BEDROCK_RESPONSE = {"output": {"message": bedrock_call("b", INVENTED, LEITH)}}


def gemini(call_key, result_key, **nulls):
    def turn(role, **part):
        return {"role": role, "parts": [nulls | part]}

    result = {"id": "a", "name": "tides", "response": {"error": "Error: closed"}}
    contents = [
        turn("user", text="Tides?"),
        turn("model", **{call_key: {"id": "a", "name": "tides", "args": HULL}}),
        turn("user", **{result_key: result}),
    ]
    reply = turn("model", **{call_key: {"name": INVENTED, "args": LEITH}})
    return {"contents": contents, "response": {"candidates": [{"content": reply}]}}


def item(id, name, arguments):
    return {
        "type": "function_call",
        "call_id": id,
        "name": name,
        "arguments": json.dumps(arguments),
    }


def inspect_call(id, name, arguments):
    return assistant(id=id, tool_calls=[{"id": id, "function": name, "arguments": arguments}])


def inspect_event(reply, tools):
    return {"event": "model", "tools": tools, "output": {"choices": [{"message": {"id": reply}}]}}


INSPECT_ERROR = {"type": "unknown", "message": "Error: closed"}
ANTHROPIC_RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "Error: closed"}

SAMPLES = {
    "openai": {
        "request": {"messages": CHAT, "tools": [OPENAI_TOOL]},
        "response": {"choices": [{"message": LAST}]},
    },
    "anthropic": {
        "system": "Be brief.",
        "tools": [{"name": "tides", "description": "Tide times", "input_schema": SCHEMA}],
        "messages": [
            USER,
            assistant({"type": "tool_use", "id": "a", "name": "tides", "input": HULL}),
            {"role": "user", "content": [ANTHROPIC_RESULT | {"is_error": True}]},
        ],
        "response": assistant({"type": "tool_use", "id": "b", "name": INVENTED, "input": LEITH}),
    },
    "responses": {
        "instructions": "Be brief.",
        "tools": [{"type": "function", **TOOL}],
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Tides?"}]},
            {"type": "reasoning", "summary": []},
            item("a", "tides", HULL),
            {
                "type": "function_call_output",
                "call_id": "a",
                "output": "Error: closed",
                "status": "failed",
            },
        ],
        "response": {"object": "response", "output": [item("b", INVENTED, LEITH)]},
    },
    "gemini": {
        **gemini("functionCall", "functionResponse"),
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [TOOL]}],
    },
    "gemini in Python": {
        **gemini("function_call", "function_response", text=None, inline_data=None),
        "config": {
            "system_instruction": "Be brief.",
            "tools": [{"function_declarations": [TOOL], "google_search": None}],
        },
    },
    "bedrock": {"request": BEDROCK_REQUEST, "response": BEDROCK_RESPONSE},
    "bedrock invocation": {
        "schemaType": "ModelInvocationLog",
        "input": {"inputBodyJson": BEDROCK_REQUEST},
        "output": {"outputBodyJson": BEDROCK_RESPONSE},
    },
    "vercel": {
        "messages": VERCEL_MESSAGES,
        "tools": VERCEL_TOOLS,
        "response": {"messages": [assistant(vercel_call("b", INVENTED, LEITH))]},
    },
    "vercel steps": {
        "system": "Be brief.",
        "prompt": "Tides?",
        "tools": VERCEL_TOOLS,
        "steps": [
            {"content": [vercel_call("a", "tides", HULL), VERCEL_RESULT], "finishReason": "other"},
            {"toolCalls": [vercel_call("b", INVENTED, LEITH)], "finishReason": "tool-calls"},
        ],
    },
    "vercel UI": {
        "tools": VERCEL_TOOLS,
        "messages": [
            SYSTEM,
            {"role": "user", "parts": [{"type": "text", "text": "Tides?"}]},
            {
                "role": "assistant",
                "parts": [
                    {"type": "step-start"},
                    {
                        "type": "tool-tides",
                        "toolCallId": "a",
                        "state": "output-error",
                        "input": HULL,
                        "errorText": "Error: closed",
                    },
                    {"type": "step-start"},
                    vercel_call("b", INVENTED, LEITH, type="dynamic-tool", state="input-available"),
                ],
            },
        ],
    },
    "langchain": {"tools": [TOOL], "messages": [{"type": k, **m} for k, m in LC_MESSAGES]},
    "langchain dicts": {
        "tools": [TOOL],
        "messages": [{"type": kind, "data": message} for kind, message in LC_MESSAGES],
    },
    "langsmith": {
        "run_type": "chain",
        "child_runs": [
            {
                "run_type": "llm",
                "inputs": {"messages": [[lc(f"{k}Message", **m) for k, m in LC_MESSAGES[:-1]]]},
                "outputs": {"generations": [[{"message": lc("AIMessage", **LC_MESSAGES[-1][1])}]]},
                "extra": {"invocation_params": {"tools": [OPENAI_TOOL]}},
            }
        ],
    },
    "opentelemetry": otlp(OTEL_CHAT),
    "openllmetry": otlp(
        numbered("gen_ai.prompt", SYSTEM, USER, traceloop_call("a", "tides", HULL), RESULT)
        | numbered("gen_ai.completion", traceloop_call("b", INVENTED, LEITH))
        | numbered("llm.request.functions", TOOL | {"parameters": json.dumps(SCHEMA)})
    ),
    "openinference": otlp(
        numbered(
            "llm.input_messages",
            *openinference(SYSTEM, USER, openinference_call("a", "tides", HULL), RESULT),
        )
        | numbered("llm.output_messages", *openinference(openinference_call("b", INVENTED, LEITH)))
        | numbered("llm.tools", {"tool.json_schema": json.dumps(OPENAI_TOOL)})
    ),
    "vercel span": {
        "attributes": {
            "ai.prompt.messages": json.dumps(VERCEL_MESSAGES),
            "ai.prompt.tools": [json.dumps({"type": "function", **TOOL})],
            "ai.response.toolCalls": json.dumps([vercel_call("b", INVENTED, LEITH)]),
        }
    },
    "langfuse": {
        "id": "t",
        "observations": [
            {
                "type": "GENERATION",
                "startTime": "2",
                "input": [*CHAT[:-1], RESULT, {"role": "tool", "content": OPENAI_TOOL}],
                "output": assistant(additional_kwargs={"tool_calls": LAST["tool_calls"]}),
            },
            {"type": "TOOL", "startTime": "1", "name": "tides", "level": "ERROR"},
        ],
    },
    "langfuse observation": {
        "type": "GENERATION",
        "traceId": "t",
        "input": json.dumps(json.dumps({"messages": CHAT, "tools": [TOOL]})),
        "output": json.dumps(LAST),
    },
    "inspect": {
        "id": 7,
        "epoch": 1,
        "messages": [
            SYSTEM,
            USER,
            inspect_call("a", "tides", HULL),
            RESULT | {"content": "", "function": "tides", "error": INSPECT_ERROR},
            inspect_call("b", INVENTED, LEITH),
            {"role": "tool", "content": "", "tool_call_id": "b", "error": INSPECT_ERROR},
        ],
        "events": [
            inspect_event("b", [TOOL | {"description": "attachment://1"}]),
            inspect_event("the grader's", []),
        ],
        "attachments": {"1": "Tide times"},
        "scores": {"match": {"value": "I"}},
    },
    "tau-bench": {
        "task_id": 4,
        "trial": 2,
        "reward": 0.0,
        "info": {"task": {"actions": [{"name": "tides", "kwargs": LEITH}]}},
        "tools": [OPENAI_TOOL],
        "traj": [SYSTEM, USER, FIRST, RESULT, LAST, {"role": "user", "content": "###STOP###"}],
    },
}
