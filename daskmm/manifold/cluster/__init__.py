"""Sorting rows into groups, and carrying the groups' ids through an update.

For the atlas, start at `decomposition`. It weighs the links between anchors (`evidence`), joins the
anchors (`contraction`, or `valleys` for rough rows in few columns), finds groups for the small
pieces that are left (`fragments`), and mends the cuts that chance made (`seams`).

For the cloud, start at `communities`. It makes a network of the rows (`affinity`, `ties`), clusters
it (`leiden`, `levels`), tests the borders (`necks`), and later revises the groups (`revision`,
`births`, `budget`).

A *part* is a set of rows or anchors that may become a group. `identity` gives it its id.
"""
