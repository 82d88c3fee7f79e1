"""Made-up text in four languages, with a few common words and many rare ones."""

import json
import random
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

from cachewhy_cli.demo.prompt_cache import tokenize


@dataclass(frozen=True)
class Language:
    common: str
    syllables: str
    age: str
    titles: str
    space: str = " "
    stop: str = "."


LANGUAGES = {
    "en": Language(
        common="the of and to in is for with that not when each",
        syllables="bar con del fen gram hol ing jor kel lum mer nor ply quin ros ster tion ver",
        age="{} minutes ago",
        titles="Role,Guidelines,Output format,Session,Local time,Trace,Open tickets,Team online,"
        "Retrieved passages,Latest activity,Budget left,Customer profile,Earlier conversation",
    ),
    "de": Language(
        common="der die das und nicht mit für ist bei wenn jede zu",
        syllables="an be brü chen dorf ein fahr ge halt keit lö mär nach prüf rung schaft ung wer",
        age="vor {} Minuten",
        titles="Rolle,Richtlinien,Ausgabeformat,Sitzung,Ortszeit,Vorgang,Offene Aufträge,"
        "Anwesende,Gefundene Absätze,Letzte Ereignisse,Restbudget,Kundenprofil,Bisheriges Gespräch",
    ),
    "ru": Language(
        common="и в не на что с по для если это при как",
        syllables="ба вер го да жен за ки ло мир но ость пра ре ство ту фор че ший",
        age="{} минут назад",
        titles="Роль,Правила,Формат ответа,Сеанс,Местное время,Запрос,Открытые заявки,Кто на связи,"
        "Найденные отрывки,Последние события,Остаток бюджета,Профиль клиента,Прежний разговор",
    ),
    "zh": Language(
        common="的 了 在 是 和 不 请 把 对 与 将 都",
        syllables=" ".join(
            "安部仓单额费告户货价检据客库理量码目品期求认审输术数退务息项修验议运证址"
        ),
        age="{}分钟前",
        titles="角色,工作守则,输出格式,会话,当地时间,请求编号,待办工单,在线成员,"
        "检索结果,最近动态,剩余预算,客户资料,此前的对话",
        space="",
        stop="。",
    ),
}
TOPICS = LANGUAGES["en"].titles.split(",")
CLOCK_FORMATS = ("%Y-%m-%dT%H:%M:%SZ", "%A, %d %B %Y, %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%H:%M:%S")
TOOL_VERBS = ("find", "create", "close", "export", "assign", "merge")
TOOL_NOUNS = ("parcel", "contract", "booking", "sensor", "article", "payout")
TOOL_FIELDS = ("target", "reason", "limit", "owner", "cursor", "since", "locale")


class Writer:
    def __init__(self, rng: random.Random, language="en"):
        self.rng = rng
        self.language = LANGUAGES[language]
        self._common = self.language.common.split()
        self._syllables = self.language.syllables.split()
        self._clock_format = rng.choice(CLOCK_FORMATS)
        self._id_format = rng.choice(("{0}", "{0.hex}", "req_{0.hex:.20}"))
        names = [f"{verb}_{noun}" for verb in TOOL_VERBS for noun in TOOL_NOUNS]
        self._tool_names = rng.sample(names, len(names))

    def word(self):
        return "".join(self.rng.choices(self._syllables, k=self.rng.randint(2, 3)))

    def phrase(self, words=5):
        return self.language.space.join(self.word() for _ in range(words))

    def sentence(self):
        words = [
            self.rng.choice(self._common) if self.rng.random() < 0.45 else self.word()
            for _ in range(self.rng.randint(8, 18))
        ]
        return self.language.space.join(words).capitalize() + self.language.stop

    def lines(self, tokens):
        """Sentences that come to at least `tokens`."""
        lines = []
        while tokens > 0:
            lines.append(self.sentence())
            tokens -= len(tokenize(lines[-1]))
        return lines

    def prose(self, tokens):
        return "\n".join(self.lines(tokens))

    def bullets(self, count):
        return [f"- {self.phrase()}" for _ in range(count)]

    def data(self, tokens):
        """Rows of JSON that come to about `tokens`."""
        rows = [
            {"id": self.rng.randrange(10**8), "label": self.word(), "score": self.rng.random()}
            for _ in range(tokens // 26 + 1)
        ]
        return json.dumps(rows, ensure_ascii=False)

    def title(self, topic):
        return self.language.titles.split(",")[TOPICS.index(topic)]

    def clock(self, now):
        return datetime.fromtimestamp(now, UTC).strftime(self._clock_format)

    def age(self, minutes):
        return self.language.age.format(minutes)

    def identifier(self):
        return self._id_format.format(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def tool(self):
        """A tool whose name this writer has not used before."""
        fields = self.rng.sample(TOOL_FIELDS, 5)
        properties = {name: {"type": "string", "description": self.phrase(3)} for name in fields}
        return {
            "name": self._tool_names.pop(),
            "description": self.prose(40),
            "schema": {"type": "object", "properties": properties, "required": fields[:1]},
        }
