"""The table of log formats.

To add one, write a module that defines a `Format`, and list it in `FORMATS`.
"""

from interp.tasks.readers.formats import (
    anthropic,
    bedrock,
    gemini,
    inspect_ai,
    langchain,
    langfuse,
    langsmith,
    openai_chat,
    openai_responses,
    opentelemetry,
    tau_bench,
    vercel,
)
from interp.tasks.readers.formats.format import Format

FORMATS: dict[str, Format] = {
    "tau-bench": tau_bench.FORMAT,
    "Inspect": inspect_ai.FORMAT,
    "Langfuse": langfuse.FORMAT,
    "LangSmith": langsmith.FORMAT,
    "LangChain": langchain.FORMAT,
    "OpenTelemetry": opentelemetry.FORMAT,
    "Bedrock": bedrock.FORMAT,
    "Gemini": gemini.FORMAT,
    "Vercel AI SDK": vercel.FORMAT,
    "Anthropic": anthropic.FORMAT,
    "OpenAI Responses": openai_responses.FORMAT,
    "OpenAI chat": openai_chat.FORMAT,
}
"""The formats in the order in which they are tried. One that wraps others comes before them."""
