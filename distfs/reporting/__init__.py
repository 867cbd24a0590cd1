"""Progress output, summaries, reports and the dashboard of a run."""
