<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="layoutbench" tests="{{ tests|length }}" failures="{{ failures }}" errors="{{ errors }}">
  <testsuite name="layoutbench" tests="{{ tests|length }}" failures="{{ failures }}" errors="{{ errors }}" skipped="{{ skipped }}" time="0">
    <properties>
      <property name="base" value="{{ verdicts.base }}"/>
      <property name="head" value="{{ verdicts.head }}"/>
      <property name="threshold_percent" value="{{ verdicts.threshold_percent }}"/>
    </properties>
{% for name, outcome, message in tests %}
    <testcase classname="layoutbench" name="{{ name }}" time="0">
{% if outcome == "failure" %}
      <failure type="regression" message="{{ message }}">{{ message }}</failure>
{% elif outcome == "error" %}
      <error type="unfinished" message="{{ message }}">{{ message }}</error>
{% elif outcome == "skipped" %}
      <skipped message="{{ message }}"/>
{% else %}
      <system-out>{{ message }}</system-out>
{% endif %}
    </testcase>
{% endfor %}
  </testsuite>
</testsuites>
