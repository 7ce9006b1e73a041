"""Finding the certificate that a user means."""

import pytest

from hcga_agents.cli.certificate_checks import certificate_file


def test_what_is_no_certificate_is_named(tmp_path):
    with pytest.raises(ValueError, match="there is no certificate at"):
        certificate_file(tmp_path)
    (table := tmp_path / "failures.csv").touch()
    for given in (tmp_path, table):
        with pytest.raises(ValueError, match=r"a search's failures.*env\.reset"):
            certificate_file(given)
    (file := tmp_path / "certificate.json").touch()
    assert certificate_file(tmp_path) == certificate_file(file) == file
