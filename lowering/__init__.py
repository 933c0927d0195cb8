"""Conversions between dialects, schedules, emitters and the named pipelines."""
