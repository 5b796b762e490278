"""The stages of a run. `pipeline.orchestrator` lists them in order."""
