"""Evaluation of a cleaning run: injected noise, linear probes and random audits."""
