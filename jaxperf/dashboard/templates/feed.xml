<?xml version="1.0" encoding="utf-8"?>
{% set folder = addresses.series_folder(series) %}
{% set regressions = changes.changes_of(series.curves.values())|selectattr("step.slower")|sort(attribute="step.confirmed", reverse=true) %}
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>{{ urn(folder) }}</id>
  <title>Confirmed {{ product }} regressions on {{ series.name }} ({{ series.device }}, {{ series.size }} size)</title>
  <author><name>jaxperf</name></author>
  <link href="index.html"/>
  <link rel="self" href="feed.xml"/>
  <updated>{{ regressions[0].step.confirmed if regressions else "1970-01-01T00:00:00Z" }}</updated>
  {% for change in regressions[:200] %}
  {% set info, step = change.curve.benchmark, change.step %}
  <entry>
    <id>{{ urn(folder, info.name, step.before, step.after) }}</id>
    <title>{{ package }} {{ labels[step.after] }}: {{ wording.short_name(info.name) }} is {{ wording.step_words(step, info) }}</title>
    <link href="{{ addresses.benchmark_page(info.name) }}#step-{{ step.after }}"/>
    <category term="{{ step.status }}"/>
    <updated>{{ step.confirmed }}</updated>
    <summary>Against {{ labels[step.before] }}.{% if series.releases[step.before].bridged or series.releases[step.after].bridged %} {{ wording.BRIDGED_MARK }} Bridged: measured on a later jaxlib.{% endif %} {{ wording.outcome_words(change.curve, step, labels) }}.{% if step.diagnosis %} {{ wording.cause_words(step.diagnosis) }}{% endif %} To reproduce: {{ wording.step_command(change.curve, step.before, step.after, axis.prefix) }}</summary>
  </entry>
  {% endfor %}
</feed>
