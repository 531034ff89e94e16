"""ASV classes around the workloads in jaxperf.workloads, one file an area."""
