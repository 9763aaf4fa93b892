"""Erasing a person's events, so that no file of the state holds their ids or their fields.

Some things remain. The counts of events that are no longer kept stay, with the names of their
segments, since nothing links them to an id. A sample of hashes may keep 32 bits of an id's.
Counters, the points of trends and each row's time of arrival are anonymous. After an erasure by
ids, the alerts on a field that is no longer a segment stay. The names of batches and the cursor of
a SQL source are not searched.
"""
