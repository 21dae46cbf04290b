"""Many partitions cost little when there is little in them."""

import os
from pathlib import Path

from sales import DAILY, SQL, daily, sales, wait_for_links


def test_partitions_take_no_thread_each(project):
    """Each thread keeps megabytes in the allocator, which made the memory rise with every write."""
    project.apply(SQL.replace("dedup_key", "partitions = 256, dedup_key"))
    server, most = project.up("speed,serving"), 0
    for first in range(0, 3000, 1000):
        server.write("sales", sales(first, first + 1000))
        wait_for_links(server)
        most = max(most, len(list(Path(f"/proc/{server.process.pid}/task").iterdir())))
    assert server.sql(DAILY, read="strong") == daily(sales(0, 3000))
    assert most < 48 + 8 * os.cpu_count()
