"""The tests that between them make every kind of query, once more on Citus."""
# ruff: noqa: F401

from tests.cli.commands.test_copy import (
    old,
    spans,
    test_a_collector_goes_on_in_the_copy_as_it_would_have,
)
from tests.collector.jobs.test_lookup import (
    test_a_call_that_was_left_out_of_a_sample_takes_the_place_of_one_that_is_removed,
)
from tests.collector.jobs.test_retention import (
    small_batches,
    test_calls_go_first_and_then_everything,
    test_deleting_a_service_leaves_nothing_of_it_and_all_of_the_others,
)
from tests.collector.store.test_postgres import (
    pair,
    test_an_alert_is_sent_by_one_collector,
    test_collectors_work_through_a_pooler_in_transaction_mode,
    test_every_page_says_the_same_on_both_databases,
    test_exports_that_share_pieces_in_any_order_do_not_deadlock,
)
