"""Presentation of results as tables, plots and HTML pages.

`tables` imports neither matplotlib nor jinja2; `plots` and `html` do.
"""
