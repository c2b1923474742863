-- Requests are searched for new topics in the order of their time: a backlog's partitions are read hours apart.
ALTER TABLE topic_watches ADD examined_time float8 NOT NULL DEFAULT '-infinity';
UPDATE topic_watches w SET examined_time = coalesce(
    (SELECT max(time) FROM topic_requests r WHERE r.monitor = w.monitor AND id <= examined), '-infinity');
CREATE INDEX topic_requests_order ON topic_requests (monitor, time, id);
