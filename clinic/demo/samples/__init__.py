"""Simulated exams written as the devices export them, for the demo, the tests and the benchmarks."""
