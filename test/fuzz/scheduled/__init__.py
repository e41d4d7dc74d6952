"""The fuzzer's second mode: the scheduler refreshes, while other sessions write and run DDL."""
