"""The instruction forms in a PTX text: each opcode with all of its modifiers."""

import re

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
LINE_DIRECTIVE = re.compile(r"^\s*\.(loc|file|version|target|address_size)\b.*", re.MULTILINE)
# After a statement, a scope's brace or a label, and after its guard. Operands in braces start
# with % or, in inline assembly, are followed by a comma or the closing brace.
INSTRUCTION = re.compile(
    r"(?:[;{}]|(?<!:):(?!:))\s*(?:@!?%?\w+\s+)?([a-z][a-z0-9]*(?:(?:\.|::)\w+|_\w+)*)(?=\s*;|\s+[^\s,}:])"
)


def instruction_forms(ptx: str) -> set[str]:
    code = LINE_DIRECTIVE.sub("", COMMENT.sub("", ptx)).split(".section")[0]
    return set(INSTRUCTION.findall(code))
