"""The Data Docs page: the results of Great Expectations, in one file that needs no network.

Its own renderer writes a page of a whole site, which links to its neighbours and loads its styles
and scripts from other hosts.
"""

from dataclasses import dataclass
from importlib.metadata import version

from jinja2 import StrictUndefined, Template

from recolab.validation.verdict import Check

STATUSES = ("failed", "warning", "passed")
# It is in this file so that the hash of the validating code covers it.
PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Data Docs: {{ name }}</title>
<style>
  :root { color-scheme: light dark; }
  body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: auto; padding: 1rem 2rem;
         background: Canvas; overflow-wrap: break-word; }
  table { border-collapse: collapse; width: 100%; table-layout: fixed; }
  th, td { text-align: left; vertical-align: top; padding: .6rem .8rem .6rem 0;
           border-bottom: 1px solid #8884; }
  small { display: block; opacity: .75; }
  .passed { color: light-dark(#1a7f37, #56d364); }
  .warning { color: light-dark(#9a6700, #e3b341); }
  .failed { color: light-dark(#cf222e, #ff7b72); }
</style>
<h1>Data Docs: {{ name }}</h1>
<p>
  {% if counts.failed %}
  <strong class="failed">The data failed validation, so nothing is trained on it.</strong>
  {% else %}
  <strong class="passed">The data passed validation.</strong>
  {% endif %}
  Of {{ rows | length }} expectations, {{ counts.passed }} passed, {{ counts.warning }} gave a
  warning and {{ counts.failed }} failed.
</p>
<h2>Expectation Validation Results</h2>
<table>
  <tr><th style="width: 5rem">Status<th>Expected that<th style="width: 35%">Observed
  {% for row in rows %}
  <tr>
    <td><strong class="{{ row.check.status }}">{{ row.check.status | capitalize }}</strong>
    <td>{{ row.check.meaning }}
      <small>{{ row.check.expectation }}
        {%- if row.columns %} on {{ row.columns | join(", ") }}{% endif %}</small>
    <td>{{ row.observed }}
      {% for example in row.check.examples %}<small>{{ example }}</small>{% endfor %}
  {% endfor %}
</table>
<p><small>Checked by Great Expectations {{ version }}.</small></p>
</html>
"""


@dataclass(frozen=True)
class Row:
    check: Check
    columns: list[str]  # by the file's own headers
    observed: str


def render(name: str, rows: list[Row]) -> str:
    template = Template(PAGE, autoescape=True, trim_blocks=True, undefined=StrictUndefined)
    return template.render(
        name=name,
        rows=sorted(rows, key=lambda row: STATUSES.index(row.check.status)),
        counts={status: sum(row.check.status == status for row in rows) for status in STATUSES},
        version=version("great-expectations"),
    )
