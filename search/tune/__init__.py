"""Ray: starting or joining a cluster, and handing jobs to Tune."""

import gc

from search.offline import stay_offline

stay_offline()
# A worker imports this before torch. Searching its many objects for cycles would slow its start.
gc.set_threshold(100_000)
