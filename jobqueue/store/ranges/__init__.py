"""Range leases: one write claims many jobs, so that a quick job's only update is its outcome.

Jobs that become ready together carry the `rev` BULK until they next change, and never again. A worker lists a run of
them on their priority's *board* as a *range*, and workers lease slices from its front. A lease is a claim that is not
yet on its jobs. Anyone may *write it down*, and its worker does if a job takes long. These rules keep every guarantee:

- A job that is in a lease and still BULK is active (`view`).
- Any other write to a BULK job first *fences* it off from ranges and from leases that are not written down (`fence`).
- Only a lease that a majority holds is written down, as one that is rolled back has no worker (`leases`).
- The board's `end` only rises and each range starts at or after it, so no job is listed twice (`listing`).
"""
