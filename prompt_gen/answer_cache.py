"""Every reply that an LLM gave, kept so that none is paid for twice."""

import hashlib
import json
import re
from pathlib import Path

from pydantic import BaseModel

from copt_uda.cli import notice
from copt_uda.io.files import check_format_version, write_text
from copt_uda.text.attributes import Answer
from copt_uda.text.domains import domain_key
from copt_uda.text.versions import TABLES, Versions

from .chat import Chat

FORMAT_VERSION = 1
FOLDER = TABLES.folder / "answers"


class SavedAnswer(BaseModel):
    format_version: int = FORMAT_VERSION
    domain: str
    model: str
    server: str
    question: str
    reply: str
    attributes: tuple[str, ...]
    """Empty if the reply was of no use."""

    def for_table(self) -> Answer:
        return Answer(self.domain, self.attributes, self.model, self.question, self.reply)


class AnswerCache:
    """The replies for one domain, model and server, and any temperature and seed."""

    def __init__(self, domain: str, chat: Chat) -> None:
        key = domain_key(domain)
        sampling = [chat.settings.temperature, chat.settings.seed]
        asked = [key, chat.model, chat.server.identity, *([] if sampling == [None, None] else sampling)]
        digest = hashlib.sha256(json.dumps(asked).encode()).hexdigest()
        self._versions = Versions(FOLDER / f"{re.sub('[^a-z0-9]', '', key)[:30]}_{digest[:16]}", ".json")

    def usable(self) -> SavedAnswer | None:
        """The latest reply, if it gave attributes."""
        if not (path := self._versions.latest()):
            return None
        try:
            answer = SavedAnswer.model_validate_json(path.read_bytes())
        except ValueError:
            notice(f"{path} is damaged, so its question is asked again.")
            return None
        check_format_version(answer.format_version, FORMAT_VERSION, path, "saved answer")
        return answer if answer.attributes else None

    def add(self, answer: SavedAnswer) -> Path:
        text = answer.model_dump_json(indent=1)
        return self._versions.add(lambda path: write_text(path, text), equals=lambda _: False)[0]
