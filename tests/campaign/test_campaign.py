"""The campaign's short form."""

from tests.campaign.campaign import run_campaign
from tests.campaign.faults import FAULTS


def test_each_kind_of_fault_once(tmp_path):
    report = run_campaign(tmp_path, len(FAULTS), 1, list(FAULTS), say=print)

    assert report.broken == []
    assert min(report.files, report.snapshots, len(report.refusals)) > 0


def test_it_catches_rows_that_commit_apart_from_their_outcome(tmp_path):
    report = run_campaign(tmp_path, 30, 1, ["kill_worker"], planted="commits_rows_first")

    assert report.broken
