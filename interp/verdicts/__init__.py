"""Verdicts on replies: what a reply did, and which faults it has.

A parser splits a reply into reasoning, text and calls. Rules then judge the calls, and a prose
judge labels the text. The model under study is not run here.
"""

from interp.verdicts.custom import Judge, as_judge
from interp.verdicts.judging import default_judge, judge_replies
from interp.verdicts.llm import LLMJudge
from interp.verdicts.matching import call_f1, match_calls
from interp.verdicts.parsing import ParsedReply, parse_reply
from interp.verdicts.verdict import Action, Fault, Prose, ProseJudge, ProseLabel, Verdict

__all__ = [
    "Action",
    "Fault",
    "Judge",
    "LLMJudge",
    "ParsedReply",
    "Prose",
    "ProseJudge",
    "ProseLabel",
    "Verdict",
    "as_judge",
    "call_f1",
    "default_judge",
    "judge_replies",
    "match_calls",
    "parse_reply",
]
