"""The Data Docs page: the results of Great Expectations, in one file that needs no network.

The library's own renderer writes one page of a whole site, which links to its other pages and loads
styles and scripts from other hosts.
"""

from importlib.metadata import version

from jinja2 import Environment, StrictUndefined

from recolab.validation.verdict import Check

STATUSES = ("failed", "warning", "passed")
# The template is in this file so that the code hash of the validation step covers it.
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
  {% for check, columns, observed in rows %}
  <tr>
    <td><strong class="{{ check.status }}">{{ check.status | capitalize }}</strong>
    <td>{{ check.meaning }}
      <small>{{ check.expectation }}
        {%- if columns %} on {{ columns | join(", ") }}{% endif %}</small>
    <td>{{ observed }}
      {% for example in check.examples %}<small>{{ example }}</small>{% endfor %}
  {% endfor %}
</table>
<p><small>Checked by Great Expectations {{ version }}.</small></p>
</html>
"""


def render(name: str, rows: list[tuple[Check, list[str], str]]) -> str:
    """Return the page. Each row is a check, the file's columns that it reads, and its result."""
    jinja = Environment(autoescape=True, trim_blocks=True, undefined=StrictUndefined)
    return jinja.from_string(PAGE).render(
        name=name,
        rows=sorted(rows, key=lambda row: STATUSES.index(row[0].status)),
        counts={status: sum(check.status == status for check, *_ in rows) for status in STATUSES},
        version=version("great-expectations"),
    )
