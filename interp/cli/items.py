"""`interp items`: make items from chat logs."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from interp.cli import options
from interp.cli.expand_flags import expand_flags
from interp.cli.flags import ExemptionFlags, JudgeFlags, RedactionFlags
from interp.cli.outputs import check_output_file
from interp.cli.runs import reporting_broken_lines
from interp.cli.terminal import say
from interp.storage import staged_file, to_json_text

Logs = Annotated[Path, Argument(metavar="LOGS", help="A chat log, or a folder of them.")]
System = Annotated[
    Path | None, Option(metavar="FILE", help="The system prompt, for a log that has none.")
]
Answers = Annotated[
    bool, Option("--answers", help="Also keep the turns that were answered without a call.")
]
PerConversation = Annotated[
    int,
    Option(
        min=1,
        metavar="N",
        help="The most turns of one conversation to make items of. A longer one is sampled.",
    ),
]
Out = Annotated[Path, Option(metavar="FILE", help="The items file to write.")]


@expand_flags()
def items(
    logs: Logs,
    *,
    catalog: options.Catalog = None,
    system: System = None,
    answers: Answers = False,
    per_conversation: PerConversation = 20,
    seed: options.Seed = 0,
    judge_flags: JudgeFlags,
    exemption_flags: ExemptionFlags,
    redaction_flags: RedactionFlags,
    out: Out = Path("items.jsonl"),
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace that file if it exists.")
    ] = False,
) -> None:
    """Turn your chat logs into items for the other commands.

    Each correct call gives an item and its twin, which is the same request without the tool that it
    needs. Each turn with a fault gives an item too.
    """
    from interp.evaluation.logs.extract_items import items_by_turn
    from interp.evaluation.logs.item_set import sample_turns, split_conversations
    from interp.evaluation.logs.log import Log
    from interp.evaluation.logs.redaction import Redactor
    from interp.verdicts.custom import warn_of_unused_overrides

    check_output_file(out, [logs, catalog, system, *judge_flags.files()])
    judge, exemptions = judge_flags.load(), exemption_flags.load()
    redactor = Redactor.of(redaction_flags.parse())
    log = Log(logs, turns="all", catalog=catalog, system=system, exemptions=exemptions)
    with reporting_broken_lines(log) as log:
        turns = items_by_turn(log.judged(judge), answers=answers)
        warn_of_unused_overrides(judge)
        extracted = split_conversations(sample_turns(turns, per_conversation, seed), seed)
        if redactor:
            extracted = list(map(redactor.item, extracted))
        with staged_file(out, overwrite=overwrite) as stage, stage.open("w") as file:
            file.writelines(to_json_text(item.to_json()) + "\n" for item in extracted)
        for field in ("condition", "split"):
            counts = Counter(getattr(item, field) for item in extracted)
            say(f"By {field}: {', '.join(f'{n} {name}' for name, n in counts.items())}.")
        say(
            f"Wrote {len(extracted)} items to {out}. Their labels are inferred: read them, and "
            "remove any twin whose request another tool could meet."
        )
