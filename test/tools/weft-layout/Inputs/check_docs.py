"""Runs the commands and examples of a page. With --update, redraws its pictures."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

page = Path(sys.argv[1])
text = page.read_text()


def run(arguments, text=None):
    command = ["weft-layout", *arguments]
    return subprocess.run(
        command, input=text, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout


def check_picture(arguments):
    position = arguments.index("--svg") + 1
    name, arguments[position] = arguments[position], "-"
    picture = page.parent / "images" / name
    svg = run(arguments)
    assert svg.startswith("<svg"), svg
    if "--update" in sys.argv:
        picture.write_text(svg)
    assert picture.read_text() == svg, f"{picture} is stale; run {sys.argv[0]} {page} --update"
    return name


drawn = set()
for command, shown in re.findall(r"^\$ weft-layout (.*)\n((?:[^$`].*\n)*)", text, re.MULTILINE):
    arguments = shlex.split(command)
    if "--svg" in arguments:
        drawn.add(check_picture(arguments))
    else:
        assert run(arguments) == shown, f"{command} prints\n{run(arguments)}"
assert drawn == set(re.findall(r"\]\(images/(.*?)\)", text)), "each picture needs its command"

# A table row that starts with an expression and its result is an example.
examples = re.findall(r"^\| `(\w+\(.*:.*\))` \| (?:`(.*?)`|refused) \|", text, re.MULTILINE)
assert drawn
assert examples
for expression, result in examples:
    found = run(["--batch"], expression).strip()
    assert found == result if result else found.startswith("error: "), (expression, found)
