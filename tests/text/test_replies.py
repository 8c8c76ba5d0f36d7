"""The forms in which chat models give a list."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from copt_uda.prompt_gen.replies import find_attributes
from copt_uda.text.phrases import checked_phrase

EXPECTED = ["blue-green tint", "soft, diffused light", "low SNR"]
JSON = '{"attributes": ["blue-green tint", "soft, diffused light", "low SNR", "Low SNR."]}'
NUMBERED = "1. Blue-green tint\n2. Soft, diffused light\n3. Low SNR"

LISTS = {
    "json": JSON,
    "json in a fence": f"Sure! Here it is:\n```json\n{JSON}\n```\nAnything else?",
    "json array": '["blue-green tint", "soft, diffused light", "low SNR"]',
    "json of objects": '{"Items": [{"why": "Red is lost.", "name": "Blue-Green Tint"}, '
    '{"name": "Soft, diffused light"}, {"phrase": "low SNR"}]}',
    "numbered": f"Here are some factors:\n\n{NUMBERED}\n\nI hope that this helps!",
    "windows line ends": NUMBERED.replace("\n", "\r\n"),
    "no images to see": f"I can't see images, but in general:\n{NUMBERED}",
    "bold headings": "Several things do.\n\n1. **Blue-Green Tint**: Water absorbs red.\n\n"
    "2. **Soft, Diffused Light:** It scatters. A lot.\n\n3. **Low SNR** - Little light arrives.",
    "numbers inside the bold": "**1. Blue-green tint**\nRed is lost.\n"
    "**2. Soft, diffused light:** It scatters.\n**3.** Low SNR (little light arrives)",
    "plain explanations": "1) Blue-green tint: red is lost\n2) Soft, diffused light — it scatters\n"
    "3) Low SNR. Little light arrives.",
    "indented sub-points": "1. **Blue-green tint**\n   - Cause: absorption\n   - worse at depth\n"
    "2. **Soft, diffused light**\n   1. scattering\n   2. waves\n3. **Low SNR**\n\t* noise",
    "flush sub-points": "1. Blue-green tint:\n- depth\n2. Soft, diffused light:\n- waves\n3. Low SNR",
    "bullets with sub-points": "* **Blue-green tint** Red is lost.\n  1. depth\n  2. salt\n"
    "• **Soft**, diffused light\n- _Low SNR_\n  - noise",
    "numbered headings": "# Underwater\n### 1. Blue-green tint\n- red is lost\n---\n"
    "### 2. **Soft, diffused light**\nIt scatters.\n### 3. Low SNR\n- noise",
    "group headings": "## Colour\n- Blue-green tint\n## Light\n- **Soft, diffused light**: It scatters.\n"
    "- **Low SNR**: Little arrives.",
    "over sentences": "**Blue-green tint**\n- Red is lost.\n**Soft, diffused light**\n- It scatters.\n"
    "**Low SNR**\n- Little light arrives.",
    "bare lines": "Attributes:\nblue-green tint\nsoft, diffused light\nlow SNR\n",
    "reasoning block": f'<think>\n1. draft\n2. more\n{{"attributes": ["wrong"]}}\n</think>\n{NUMBERED}',
    "reasoning opened by the template": f"Let me see.\n- draft\n- more\n</think>\n\n{JSON}",
}
SENTENCE = "The image looks the way that it does because of the many ways in which light moves there."
NOT_LISTS = {
    "prose": f"{SENTENCE}\n\nIt is blue.\nIt is dark.\nIt is soft.",
    "refusal": "I'm sorry, but I can't help with that.",
    "refusal with offers": "I can’t assist with that. I could instead:\n- suggest books\n- explain optics",
    "refusal in json": '{"attributes": [\n"I cannot help with that"]}',
    "list of sentences": f"1. {SENTENCE}\n2. {SENTENCE}\n3. Haze",
    "unfinished reasoning": "<think>\n1. haze\n2. tint",
    "empty json": '{"attributes": []}',
    "the format repeated": '{"attributes": ["...", "..."]}',
    "broken json": '{\n"attributes": [\n"haze",\n"tint",\n"gl',
    "deep json": "[" * 20_000,
}


@pytest.mark.parametrize("form", LISTS)
def test_the_short_phrases_are_found(form):
    assert find_attributes(LISTS[form]) == EXPECTED


@pytest.mark.parametrize("form", NOT_LISTS)
def test_nothing_is_made_of_other_replies(form):
    assert find_attributes(NOT_LISTS[form]) == []


def test_numbers_that_belong_to_a_phrase_are_kept():
    reply = "- 3D look\n- 16:9 frame\n- 1.5 T field\n- light vs. dark"
    assert find_attributes(reply) == ["3D look", "16:9 frame", "1.5 T field", "light vs. dark"]


PIECES = ["\n", "\n- ", "\n1. ", "**", ": ", "haze", "Tint", " ", '"', "[", "]", "{", "}", "#", "\x1b", "("]


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_whatever_is_found_is_valid_in_a_table(reply):
    found = find_attributes(reply)
    assert [checked_phrase(phrase, "phrase", 120) for phrase in found] == found
    assert len({phrase.casefold() for phrase in found}) == len(found)
