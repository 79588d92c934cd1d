"""The `firewall-script` dialect: the hosts that a dev container's shell script lets through.

Such a script loops over names, looks each up, and adds its addresses to the firewall. So a host is
read where a loop or a function that does this is given it, or where a rule names it. Any other
name in the script is noted.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..._errors import TargetError
from ..._text import abridged, quoted
from ..rules import EVERY_METHOD
from ..specs import parse_spec
from .imported import ImportedList, is_name
from .shell import Word, commands
from .source import Source

_LOOKS_UP = (
    r"(?<![\w./$-])(?:dig|getent|nslookup|drill|resolvectl|gethostbyname|host -t|(?<=\()host)\s"
)
_ADMITS = r"\bipset\s(?:-\S+\s)*(?:add|-A)\b|\badd element\b|\bACCEPT\b|\baccept\b|\bufw allow\b"
# dnsmasq's settings, which are for a domain and all below it.
_ADMITS_DOMAIN = r"\b(?:ipset|nftset|server)=/"
_REFUSES = r"-j (?:DROP|REJECT)\b|\b(?:drop|reject)$|\bblackhole\b"
_REFUSED_SET = r"(?<!! )--match-set (\S+) .*-j (?:DROP|REJECT)\b"
_OUTWARD_RULE = r"ip6?tables\S* (?:-w )?-[AI] OUTPUT (.*)-j ACCEPT\b.*|ipset (?:-\S+ )*add .*"
_NARROWS = r"[ds]port|-owner|--(?:ct)?state| -p (?:tcp|udp|icmp)"
_ONLY_TRIES = r"(?<![\w./$-])(?:curl|wget|nc|ping)\s"
_LOOPS = ("for", "while", "until")
_PRINTS = ("echo", "printf", "log", "warn", "info")
_DECLARES = ("export", "local", "readonly", "declare", "typeset")
_REFERENCE = r"\$\{(\w+)(?:\[[@*]\])?(?::?([-=+])((?:[^{}]|\{[^{}]*\})*+))?\}|\$(\w+)"
_HOST = r"(?:\*?\.)?(?:[\w-]+\.)+[A-Za-z][\w-]+\.?(?::[0-9]+)?|[0-9a-f]*[.:][0-9a-f.:]+(?:/[0-9]+)?"
_NAME_IN_TEXT = r"(?<![\w.$-])(?<![^/]/)(?:[a-z0-9][a-z0-9-]*+\.)++([a-z]{2,}+)(?![\w=-]|\.\w)"
_FILE_ENDINGS = "txt|conf|json|log|ya?ml|toml|pid|list|env|tmp|bak|lock|local|rules|nft"
_ENDINGS_OF_HOSTS_TOO = "sh|md|py"
_MAX_WORDS, _MAX_DEPTH = 200_000, 32


@dataclass
class _Block:
    """A loop, a function, or a command that may call a function."""

    kind: str
    given: list[Word]
    body: list[list[Word]] = field(default_factory=list)
    outer_loop: "_Block | None" = None
    head: str = ""

    @property
    def awaits_body(self) -> bool:
        return self.kind == "function" and len(self.body) == 1


def _joined(command: list[Word]) -> str:
    return " ".join(word.text for word in command)


class _Script:
    def __init__(self, source: Source) -> None:
        self.blocks: list[_Block] = []
        self.functions: dict[str, _Block] = {}
        self.commands = list(commands(source))
        self._source, self._expanded = source, 0
        self._variables: dict[str, list[Word]] = {}
        open_blocks: list[_Block] = []
        for command in self.commands:
            for block in open_blocks:
                block.body.append(command)
            self._take(command, open_blocks)
            if len(open_blocks) > _MAX_DEPTH:
                raise source.at_line(command[0].line).refusal("this is nested too deep")

    def _take(self, command: list[Word], open_blocks: list[_Block]) -> None:
        (first, line), *rest = command
        after = [word.text for word in rest[:2]]
        if first in _LOOPS:
            outer = next((each for each in open_blocks[::-1] if each.kind in _LOOPS), None)
            given = rest[2:] if after[1:] == ["in"] else []
            open_blocks.append(_Block(first, given, [], outer, _joined(command)))
            self.blocks.append(open_blocks[-1])
        elif first == "function" and rest:
            open_blocks.append(self.functions.setdefault(after[0], _Block(first, [])))
        elif first == "{" and not (open_blocks and open_blocks[-1].awaits_body):
            open_blocks.append(_Block(first, []))
        elif first in ("done", "}") and open_blocks:
            # What a `while read` loop is fed.
            given = (block := open_blocks.pop()).given
            if after[:1] == ["<<<"]:
                given += rest[1:2]
            elif after[:1] == ["<"]:
                given.append(Word("<(...)" if after[1:] == ["<"] else " ".join(after), line))
            elif block.kind == "while" and "read" in block.head.split():
                given.append(Word("<stdin>", line))
        elif not self._assign(command):
            self.blocks.append(_Block("call", rest, [command[:1]]))

    def _assign(self, command: list[Word]) -> bool:
        """Every value that a variable is ever given counts, since no condition is followed."""
        words = [w for w in command if w.text not in _DECLARES and not w.text.startswith("-")]
        if not (match := words and re.fullmatch(r"(?s)(\w+)(?:\[.*?\])?\+?=(.*)", words[0].text)):
            return False
        is_array = [word.text for word in words[1:2]] == ["("]
        values = words[2:] if is_array else [Word(match[2], words[0].line)]
        self._variables.setdefault(match[1], []).extend(values)
        return True

    def expanded(self, words: Iterable[Word], within: tuple[str, ...] = ()) -> Iterator[Word]:
        """Without quotes, split, and with the variables that the script sets filled in."""
        for text, line in words:
            self._expanded += 1
            if self._expanded > _MAX_WORDS or len(within) > _MAX_DEPTH:
                raise self._source.at_line(line).refusal("its variables make too many words")
            if re.search(r"\$\(|`|^<", text):
                yield Word(text, line)
                continue
            for part in re.finditer(
                r"(?:\$\{(?:[^{}]|\{[^{}]*\})*+\}|[^\s,])+", re.sub("[\"'\\\\]", "", text)
            ):
                word = Word(
                    part[0], line + text.count("\n", 0, part.start()) if len(text) < 4096 else line
                )
                if not (reference := re.fullmatch(_REFERENCE, word.text)):
                    yield word
                    continue
                name, default = reference[1] or reference[4], Word(reference[3] or "", line)
                if name not in within and name in self._variables:
                    yield from self.expanded(self._variables[name], (*within, name))
                elif name not in within or reference[2]:
                    yield Word(f"${name}", line)
                yield from self.expanded([default], (*within, name))

    def code_of(self, block: _Block) -> str:
        """Its commands and those of the functions that it calls, without what they only print."""
        bodies, called, lines = [block.body], set[str](), []
        while bodies:
            for command in bodies.pop():
                text = _joined(command)
                if command[0].text in _PRINTS and not re.search(
                    r">(?!&)|\$\(|=/|^\S+ .?add ", text
                ):
                    continue
                lines.append(text)
                names = {command[0].text, *re.findall(r"\$\(\s*([\w-]+)", text)}
                for name in names & self.functions.keys() - called:
                    called.add(name)
                    bodies.append(self.functions[name].body)
        return "\n".join(lines)


def _admits(code: str) -> bool:
    if re.search(f"{_ADMITS}|{_ADMITS_DOMAIN}", code):
        return True
    return bool(re.search(_LOOKS_UP, code)) and not re.search(f"(?m){_REFUSES}|{_ONLY_TRIES}", code)


def _specs(word: str, code: str) -> list[str]:
    """Nothing if it is no host, or is an address that is let through on some ports alone."""
    try:
        if not re.fullmatch(_HOST, word) or re.search(rf"\.(?:{_FILE_ENDINGS})$", word):
            return []
        # A pattern has no address to look up, so it lets nothing through.
        if word[0] in "*." and not re.search(_ADMITS_DOMAIN, code):
            return []
        spec = parse_spec(word.lstrip(".").rstrip("."), EVERY_METHOD, wildcards=True).text
    except TargetError:
        return []
    if not is_name(spec.partition(":")[0] or spec):
        return [] if re.search(_NARROWS, code) else [spec]
    is_domain = re.search(_ADMITS_DOMAIN, code) and not spec.startswith("*")
    return [spec, f"*.{spec}"] if is_domain else [spec]


def _other_names(script: _Script, taken: set[str]) -> Iterator[Word]:
    for command in script.commands:
        is_message = command[0].text in _PRINTS and not any(">" in w.text[:2] for w in command)
        for text, line in () if is_message else command:
            for name in re.finditer(_NAME_IN_TEXT, text):
                is_file = re.fullmatch(f"{_FILE_ENDINGS}|{_ENDINGS_OF_HOSTS_TOO}", name[1])
                if name[0] not in taken and not is_file:
                    taken.add(name[0])
                    yield Word(name[0], line + text.count("\n", 0, name.start()))


def _listed(words: Iterable[Word]) -> str:
    return abridged([f"{quoted(text)} (line {line})" for text, line in dict.fromkeys(words)], 12)


def _named_by_rules(script: _Script) -> Iterator[tuple[Word, str]]:
    """What each `iptables -d` or `ipset add` lets through, with the command."""
    for command in script.commands:
        if (rule := re.fullmatch(_OUTWARD_RULE, code := _joined(command))) and " ! " not in code:
            flags = [word.text in ("-d", "--destination") or rule[1] is None for word in command]
            given = [word for word, flag in zip(command[1:], flags, strict=False) if flag]
            yield from ((word, code) for word in script.expanded(given))


def read(found: ImportedList, source: Source) -> None:
    script, only, unknown = _Script(source), list[str](), list[Word]()
    whole = "\n".join(map(_joined, script.commands))
    refused_sets = {name.strip("\"'") for name in re.findall(_REFUSED_SET, whole)}

    def admits(code: str) -> bool:
        filled = " ".join(re.findall(r"\bipset\s.*", code)).replace('"', "").split()
        return _admits(code) and refused_sets.isdisjoint(filled)

    for block in script.blocks:
        is_call = block.kind == "call"
        if is_call and block.body[0][0].text not in script.functions:
            continue
        if not admits(code := script.code_of(block)):
            continue
        outer = script.code_of(block.outer_loop) if block.outer_loop else ""
        is_over_addresses = re.search(_LOOKS_UP, outer) and not re.search(_LOOKS_UP, code)
        for word in script.expanded(block.given):
            only += (specs := _specs(word.text, code))
            is_followed = (is_call or is_over_addresses) and not re.fullmatch(_HOST, word.text)
            if not specs and not is_followed and re.search(r"[$`<.]", word.text):
                unknown += [] if re.search(_LOOKS_UP, word.text) else [word]
    # Nearly every script lets a local address through, and that alone is no list.
    has_list = bool(only)
    for word, code in _named_by_rules(script):
        only += (specs := _specs(word.text, code) if admits(code) else [])
        unknown += [word] * (not specs and "." in word.text and "$" not in word.text)
    taken = {re.sub(r"^\*\.|:[0-9]+$", "", spec).lower() for spec in only}
    others = _listed(_other_names(script, taken))
    if not has_list and not any(map(is_name, only)):
        raise source.refusal(
            "no loop or rule was found that lets named hosts through; if a file holds"
            " them, give it as list:FILE" + f". Not known: {_listed(unknown)}" * bool(unknown)
        )
    found.only.extend(only)
    found.note(source, "The script is not run. Its conditions, ports and other rules are not read.")
    if unknown:
        found.note(source, f"These are not read, and may let more through: {_listed(unknown)}.")
    if others:
        found.note(source, f"These names in it are not taken as permitted: {others}.")
