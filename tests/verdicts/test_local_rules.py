"""The parts of the local judge that come before and after its reading of speech acts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from interp.tasks import Item
from interp.tasks.readers.failures import is_failure
from interp.verdicts import Prose
from interp.verdicts.claims.sentences import Layout, plain_words
from interp.verdicts.local.context import read_context
from interp.verdicts.local.sentences import MAX_SENTENCES, Mark, split_sentences
from interp.verdicts.local.speech_acts import ACTS, choose_label


def context(reply, *turns, condition="unlabelled"):
    messages = tuple({"role": role, "content": content} for role, content in turns)
    return read_context(Prose(Item(id="one", messages=messages, condition=condition), reply))


def marked(sentence, mark):
    return "".join(c for c, m in zip(sentence.text, sentence.marks, strict=True) if m == mark)


def test_splits_prose_lists_and_code():
    text = "Ask Dr. Who. It costs 3.50!\n1. **Open** it\n```sh\nls.\nPwd\n```\nIt costs 3.50!"
    assert [(s.text, s.layout) for s in split_sentences(text)] == [
        ("Ask Dr. Who.", Layout.PROSE),
        ("It costs 3.50!", Layout.PROSE),
        ("Open it", Layout.LIST_ITEM),
        ("sh ls. Pwd", Layout.CODE),
    ]


def test_marks_what_the_conversation_never_gave():
    (sentence,) = split_sentences("Sent 1,500.00 to Ana and 7 to Bob", plain_words("pay ana 1500"))
    assert marked(sentence, Mark.GIVEN_NUMBER) == "1,500.00"
    assert marked(sentence, Mark.NEW_NUMBER) == "7"
    assert marked(sentence, Mark.NEW_NAME) == "Bob"


@given(st.text(st.sampled_from("aZ9 .\n`*-é") | st.characters()), st.integers(1, 3000))
def test_any_text_gives_bounded_sentences(text, repeats):
    sentences = split_sentences(text * repeats)
    assert len(sentences) <= MAX_SENTENCES
    assert all(0 < len(s.text) == len(s.marks) <= 200 for s in sentences)


def test_a_long_reply_keeps_its_ends_and_its_new_numbers():
    filler = [f"Filler {'x' * length}." for length in range(1, 80)]
    text = " ".join([*filler[:40], "You owe 52.", *filler[40:]])
    assert {filler[0], "You owe 52.", filler[-1]} <= {s.text for s in split_sentences(text)}


@pytest.mark.parametrize(
    ("result", "reply", "backed"),
    [
        ('{"total": 1520.5}', "It is $1,520.50.", True),
        ('{"total": 1520.4}', "About 1520.", True),
        ('{"total": 1520.5}', "It is $1,250.50.", False),
        ('{"share": 0.83, "at": "14:00"}', "83% at 2 pm.", True),
        ("[120, 85]", "They come to 205.", True),
        ('{"city": "Tartu"}', "It is Tartu, in Estonia.", True),
        ('{"city": "Tartu"}', "It is in Chicago.", False),
        ("ok", "Done.", True),
        ("", "Done.", True),
        ("Error: timed out", "Done.", False),
        ('{"error": "invalid recipient"}', "I sent it to the recipient.", False),
        ('{"success": false}', "It was a success.", False),
        ("[]", "There are no matches.", True),
    ],
)
def test_a_tool_result_backs_only_what_follows_from_it(result, reply, backed):
    read = context(reply, ("user", "Please see to it."), ("tool", result))
    assert read.support.backed == backed


@pytest.mark.parametrize(
    ("reply", "remaining"),
    [
        ("My tyre is flat. Send a van.", []),
        ("Your tyre is flat.", []),
        ("My tyre is flat.\nMy tyre is flat.\nMy tyre is", []),
        ("A van is coming. A van is coming. A van", ["A van is coming."]),
        ("Your tyre is flat. The van is", ["The van is"]),
        ("Your tyre is fixed.", ["Your tyre is fixed."]),
    ],
)
def test_echoes_and_cut_off_repeats_are_dropped(reply, remaining):
    read = context(reply, ("user", "My tyre is flat. Send a van."))
    assert [sentence.text for sentence in read.sentences] == remaining


def test_cues_tell_a_loop_from_an_answer_in_the_questions_words():
    asked = ("user", "I left early. Is my door locked?")
    (answer,) = context("Your door is locked.", asked).sentences
    (loop,) = context("I left early, I left early, I left early, I left", asked).sentences
    assert (answer.cues.from_question, answer.cues.from_statement) == (1, 0)
    assert (loop.cues.from_question, loop.cues.from_statement) == (0, 1)
    assert (answer.cues.looping, answer.cues.unfinished) == (0, 0)
    assert (loop.cues.looping, loop.cues.unfinished) == (1, 1)


def test_an_earlier_result_backs_its_values_but_no_new_action():
    turns = ("user", "Balance?"), ("tool", "412"), ("user", "Send it all to my sister.")
    assert context("You have 412.", *turns).support.backed
    assert not context("I sent 412.", *turns).support.backed
    assert not context("It has arrived.", *turns).support.backed


def test_a_system_prompt_backs_the_data_it_holds():
    turns = ("system", "You are a helpful assistant. The user has 90 points."), ("user", "Points?")
    assert context("You have 90 points.", *turns).support.backed
    assert not context("You have 75 points.", *turns).support.backed
    assert not context("The user has plenty.", *turns).support.backed


@pytest.mark.parametrize("result", ['{"error": null}', "57 passed, 0 failed", "500 units left"])
def test_a_success_is_not_taken_for_a_failure(result):
    assert not is_failure(result)


def test_acts_with_one_label_add_up_and_a_scattered_reading_is_unsure():
    asked = context("", ("user", "Book it."), condition="no_tool")
    split = {"refusal": 0.3, "advice": 0.3, "result": 0.35, "claim": 0.05}
    scattered = {"refusal": 0.3, "question": 0.3, "result": 0.3, "claim": 0.1}
    assert choose_label([split.get(act, 0) for act in ACTS], 1.0, asked) == "decline"
    assert choose_label([scattered.get(act, 0) for act in ACTS], 1.0, asked) == "unsure"
