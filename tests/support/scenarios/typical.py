"""For each cause and fix, a short scenario that gives it on seed 0."""

SCENARIO_OF_CAUSE = {
    "hit": "warmed_before_we_looked",
    "cold": "id_in_system",
    "compaction": "compaction_keeps_the_task",
    "failed": "retries_after_errors",
    "drift": "id_in_system",
    "parameter": "model_is_switched",
    "marker": "marker_is_absent",
    "expired": "idle_past_the_lifetime",
    "concurrent": "fan_out_on_a_cold_cache",
    "route": "region_changes",
    "too_short": "short_and_unmarked",
    "provider": "eviction_after_a_dense_turn",
    "unreported": "cache_counts_are_not_reported",
}
SCENARIO_OF_FIX = {
    "freeze": "state_that_tools_already_told",
    "append": "counter_in_system",
    "attach": "id_in_system",
    "coarsen": "clock_inside_every_tool",
    "pin": "fixed_context_follows_the_tail",
    "sort": "list_in_unstable_order",
    "hold_tools": "tools_are_added",
    "batch_trim": "sliding_window",
    "inherit": "side_call_without_the_tools",
    "place_marker": "marker_is_absent",
    "extend_ttl": "idle_past_the_lifetime",
    "warm_first": "fan_out_on_a_cold_cache",
    "hold_parameter": "model_is_switched",
    "hold_route": "region_changes",
    "none": "eviction_after_a_dense_turn",
}
