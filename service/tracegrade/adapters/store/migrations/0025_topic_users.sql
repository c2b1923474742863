-- Of a new topic: how many users had asked about it. Null where the requests do not tell.
ALTER TABLE incidents ADD users int;
