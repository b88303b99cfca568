from ffcv_dsbias.download.host_loss import describe_hosts, host_loss


def loss(**hosts):
    pairs = [(f"http://{host}/a.jpg", lost) for host, reasons in hosts.items() for lost in reasons]
    return host_loss(*zip(*pairs, strict=True))


def test_loss_that_falls_on_one_host_is_counted_and_warned_about():
    rows, [warning] = loss(
        a=[""] * 99 + ["duplicate"], b=[""] * 11 + ["throttled"] * 80 + ["http_404"] * 9
    )
    assert rows == [
        {"host": "b", "tried": 100, "written": 11, "reasons": {"http_404": 9, "throttled": 80}},
        {"host": "a", "tried": 100, "written": 99, "reasons": {"duplicate": 1}},
    ]
    assert "b has 50% of the URLs that were tried and 10% of the sample" in warning
    assert describe_hosts(rows) == (
        "lost by host: b 89 of 100 (most often throttled), a 1 of 100 (duplicate)"
    )


def test_loss_that_is_even_or_slight_gives_no_warning():
    assert loss(a=["", "http_404"] * 500, b=["", "unreachable"] * 100)[1] == []
    assert loss(a=[""] * 10, b=[""] * 8 + ["http_404"] * 2)[1] == []
    assert loss(a=[""] * 9900, b=["unreachable"] * 100)[1] == []
    assert loss(a=[""] * 5) == ([], []) and describe_hosts([]) == ""


def test_a_host_that_outlives_many_small_ones_is_warned_about():
    rows, [warning] = loss(
        big=[""] * 500, **{f"h{i:03}": ["unreachable"] for i in range(500, 0, -1)}
    )
    assert "big has 50% of the URLs that were tried and 100% of the sample" in warning
    assert [row["host"] for row in rows] == [f"h{i:03}" for i in range(1, 21)]
