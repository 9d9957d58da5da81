"""Lays a profile out as a table: in 100 columns of text, or in HTML."""

import itertools
import re
import textwrap
from typing import NamedTuple

from scrygpu._runtime.decisions import Row

WIDTH = 100
_WIDEST_NAME = 38
_ROUTES = {"gpu": "GPU", "cpu": "CPU", "sklearn": "sklearn"}

_HTML = """\
{%- if lines %}
<table class="scrygpu-profile">
<thead><tr>
{%- for cell in heading %}<th style="text-align: {{ sides[loop.index0] }}">{{ cell }}</th>
{%- endfor %}</tr></thead>
<tbody>
{%- for line in lines %}
<tr>{% for cell in line %}<td style="text-align: {{ sides[loop.index0] }}">{{ cell }}</td>
{%- endfor %}</tr>
{%- endfor %}
</tbody>
</table>
{%- endif %}
{%- for sentence in closing %}
<p>{{ sentence }}</p>
{%- endfor %}
"""


class _Line(NamedTuple):
    call: str
    calls: str
    seconds: str
    route: str
    reason: str


_HEADING = _Line("call", "count", "seconds", "route", "reason")


def as_text(rows: list[Row], elapsed: float, notes: list[str]) -> str:
    """Long names and reasons go on in the next line, so nothing is cut off."""
    lines = [_HEADING, *map(_line, rows)] if rows else []
    text = []
    if lines:
        name, calls, seconds, route = (max(len(line[i]) for line in lines) for i in range(4))
        name = min(name, _WIDEST_NAME)
        rest = WIDTH - (name + calls + seconds + route + 8)
        for line in lines:
            cells = [_wrap(line.call, name), *([c] for c in line[1:4]), _wrap(line.reason, rest)]
            for a, b, c, d, e in itertools.zip_longest(*cells, fillvalue=""):
                text.append(f"{a:<{name}}  {b:>{calls}}  {c:>{seconds}}  {d:<{route}}  {e}")
        text.append("")
    for sentence in _closing(rows, elapsed) + notes:
        text += _wrap(sentence, WIDTH)
    return "\n".join(map(str.rstrip, text))


def as_html(rows: list[Row], elapsed: float, notes: list[str]) -> str:
    import jinja2  # Printing text need not wait for it.

    template: jinja2.Template = jinja2.Template(_HTML, autoescape=True)
    return template.render(
        heading=_HEADING,
        sides=("left", "right", "right", "left", "left"),
        lines=[_line(row) for row in rows],
        closing=_closing(rows, elapsed) + notes,
    )


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_on_hyphens=False)


def _line(row: Row) -> _Line:
    kind = row.kind
    # The route says so already.
    reason = re.sub(r"; using scikit-learn('s \w+|, which .*)?$", "", kind.reason)
    route = _ROUTES.get(kind.route, kind.route)
    return _Line(kind.op, f"{row.calls:,}", f"{row.seconds:.3f}", route, reason)


def _closing(rows: list[Row], elapsed: float) -> list[str]:
    """Say how much of the time scrygpu has a say in."""
    if not rows:
        return [f"No call that scrygpu covers ran in these {elapsed:.2f} s."]

    def share(part: float) -> str:
        return f"{part:.2f} s ({part / whole:.0%})"

    total = sum(row.seconds for row in rows)
    uncovered = sum(row.seconds for row in rows if row.kind.code == "uncovered")
    whole = max(total, elapsed, 1e-9)
    places = {"gpu": "on the GPU", "cpu": "in its CPU code", "sklearn": "left to scikit-learn"}
    covered = dict.fromkeys(places, 0.0)
    for row in rows:
        if row.kind.code != "uncovered":
            covered[row.kind.route] += row.seconds
    parts = ", ".join(f"{s:.2f} s {places[route]}" for route, s in covered.items() if s)
    of = f"{elapsed:.2f} s elapsed"
    if total > 1.01 * elapsed:
        of = f"{total:.2f} s of work, done side by side in {elapsed:.2f} s"
    first = f"Of {of}, {share(sum(covered.values()))} is in calls that scrygpu covers"
    sentences = [f"{first}: {parts}." if parts else f"{first}."]
    others = [f"{share(uncovered)} in uncovered calls"] if uncovered else []
    if whole - total >= 0.005 * whole:
        others.append(f"{share(whole - total)} in other code")
    if others:
        sentences.append(f"It cannot speed up the {' or the '.join(others)}.")
    return sentences
