-- Any change here needs a new VERSION in file.rs.

CREATE TABLE feed (
    id          INTEGER PRIMARY KEY,
    cluster     TEXT NOT NULL,
    api_group   TEXT NOT NULL,
    kind        TEXT NOT NULL,
    -- What the member calls the kind, known from the first list.
    plural      TEXT,
    short_names TEXT,
    namespaced  INTEGER,
    state       TEXT NOT NULL DEFAULT 'Waiting',
    message     TEXT NOT NULL DEFAULT 'the member is not Ready',
    -- When it was last known to be current, in seconds since 1970.
    confirmed   INTEGER,
    -- How many lists have begun. A list ends by deleting the records that carry a lower number.
    listing     INTEGER NOT NULL DEFAULT 0,
    UNIQUE (api_group, kind, cluster)
) STRICT;

CREATE TABLE record (
    id        INTEGER PRIMARY KEY,
    feed      INTEGER NOT NULL REFERENCES feed ON DELETE CASCADE,
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    listing   INTEGER NOT NULL,
    -- The UID and the resource version.
    revision  TEXT NOT NULL,
    created   TEXT NOT NULL,
    status    TEXT NOT NULL,
    healthy   INTEGER,
    cells     TEXT NOT NULL,
    words     TEXT NOT NULL,
    UNIQUE (feed, namespace, name)
) STRICT;

-- Apart from the records, so that scanning those reads few pages.
CREATE TABLE manifest (
    object INTEGER PRIMARY KEY REFERENCES record ON DELETE CASCADE,
    json   TEXT NOT NULL
) STRICT;

CREATE TABLE labels (
    object INTEGER NOT NULL REFERENCES record ON DELETE CASCADE,
    key    TEXT NOT NULL,
    value  TEXT NOT NULL,
    PRIMARY KEY (object, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX labels_by_value ON labels (key, value);

CREATE TABLE container (
    object INTEGER NOT NULL REFERENCES record ON DELETE CASCADE,
    name   TEXT NOT NULL,
    image  TEXT NOT NULL,
    PRIMARY KEY (object, name, image)
) STRICT, WITHOUT ROWID;

-- A writer that was killed cannot say so, which is why a feed also goes stale by the clock.
CREATE VIEW feeds AS
SELECT id, cluster, api_group, kind, state, message,
    state NOT IN ('Synced', 'NotServed') OR unixepoch() - confirmed > 30 AS stale,
    max(unixepoch() - confirmed, 0) AS age
FROM feed;

CREATE VIEW objects AS
SELECT r.id, f.cluster, f.api_group, f.kind, r.namespace, r.name, r.status, r.healthy, r.created, f.stale, f.age,
    (SELECT json FROM manifest WHERE object = r.id) AS manifest
FROM record r JOIN feeds f ON f.id = r.feed;

CREATE VIEW images AS
SELECT c.object, o.cluster, o.kind, o.namespace, o.name, c.name AS container, c.image, o.stale
FROM container c JOIN objects o ON o.id = c.object;
