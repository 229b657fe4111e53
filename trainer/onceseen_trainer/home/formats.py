"""The home's database, as the steps that lead from one format to the next."""

import uuid


def formats() -> list[list[str]]:
    return [_first(), _SECOND, _THIRD, _FOURTH, _FIFTH]


def _first() -> list[str]:
    return [
        "CREATE TABLE home (id TEXT NOT NULL, state TEXT)",
        f"INSERT INTO home (id) VALUES ('{uuid.uuid4().hex}')",
        """CREATE TABLE positions (
            stream TEXT, partition INTEGER, next_offset INTEGER,
            PRIMARY KEY (stream, partition))""",
        # Batches that are not committed yet. `closed` is their turn to be learned.
        """CREATE TABLE batches (
            id INTEGER PRIMARY KEY AUTOINCREMENT, stream TEXT, name TEXT,
            received INTEGER DEFAULT 0, expected INTEGER, spooled INTEGER DEFAULT 0,
            partition INTEGER, timestamp_ms INTEGER, closed INTEGER, positions TEXT)""",
        """CREATE TABLE images (
            hash BLOB PRIMARY KEY, label TEXT, split TEXT, batch INTEGER, slot INTEGER
            ) WITHOUT ROWID""",
        "CREATE INDEX images_by_batch ON images (batch, slot)",
        "CREATE TABLE updates (version INTEGER PRIMARY KEY, batch INTEGER, summary TEXT)",
        "CREATE TABLE outcomes (outcome TEXT PRIMARY KEY, records INTEGER)",
        "CREATE TABLE skipped (id INTEGER PRIMARY KEY, position TEXT, source TEXT, reason TEXT)",
    ]


_SECOND = [
    # `state` is NULL once a version can no longer be restored.
    "ALTER TABLE updates ADD state TEXT",
    "ALTER TABLE updates ADD parent INTEGER",
    "ALTER TABLE updates ADD kept INTEGER DEFAULT 0",
    """UPDATE updates SET parent = (
        SELECT coalesce(max(version), 0) FROM updates AS earlier
        WHERE earlier.version < updates.version)""",
    """UPDATE updates SET state = (SELECT state FROM home)
        WHERE version = (SELECT max(version) FROM updates)""",
    # The images of undone batches, for as long as a version that learned them can be restored.
    "CREATE TABLE released (hash BLOB, label TEXT, split TEXT, batch INTEGER, slot INTEGER)",
    # Images that came again while their first batch was waiting, and so might yet be discarded.
    "CREATE TABLE repeats (hash BLOB, label TEXT, split TEXT, batch INTEGER)",
    # What the release gate holds back, and why a batch was set aside.
    "ALTER TABLE batches ADD candidate TEXT",
    "ALTER TABLE batches ADD failure TEXT",
    "ALTER TABLE batches ADD failed_at TEXT",
    """CREATE TABLE orders (
        id INTEGER PRIMARY KEY AUTOINCREMENT, action TEXT, number INTEGER,
        answer TEXT, refused INTEGER DEFAULT 0, done INTEGER DEFAULT 0)""",
    "CREATE TABLE sources (name TEXT PRIMARY KEY, stream TEXT)",
    "CREATE TABLE gaps (id INTEGER PRIMARY KEY, found_at TEXT, kind TEXT, message TEXT)",
]


_THIRD = [
    "ALTER TABLE batches ADD edit TEXT",
    # Images' rows as they were before the batch `edit` renamed or forgot their class.
    """CREATE TABLE displaced (
        hash BLOB, label TEXT, split TEXT, batch INTEGER, slot INTEGER, edit INTEGER)""",
    # A purged version leaves the store at once.
    "ALTER TABLE updates ADD purged INTEGER DEFAULT 0",
    # What nodes did not know. `label` is set once a person has named one.
    """CREATE TABLE sightings (
        id INTEGER PRIMARY KEY AUTOINCREMENT, hash BLOB UNIQUE, source TEXT, seen_at REAL,
        expires_at REAL, version INTEGER, nearest TEXT, in_group INTEGER, label TEXT)""",
    # The padding is as in a folder stream: it lets SQLite wipe every byte of an image.
    """CREATE TABLE sighting_images (
        id INTEGER PRIMARY KEY, encoder TEXT, padding BLOB, embedding BLOB, image BLOB)""",
    """CREATE TRIGGER sighting_gone AFTER DELETE ON sightings
        BEGIN DELETE FROM sighting_images WHERE id = old.id; END""",
    """CREATE TABLE sighting_positions (
        stream TEXT, partition INTEGER, next_offset INTEGER, PRIMARY KEY (stream, partition))""",
]


# Format 3 kept the images that a rollback or an edit had taken away in two more tables.
_IMAGES_BY_VERSION = """CREATE TEMP TABLE learned AS
    WITH RECURSIVE behind (version, batch, parent) AS (
        SELECT version, batch, parent FROM updates WHERE state NOT NULL
        UNION SELECT behind.version, earlier.batch, earlier.parent
        FROM behind JOIN updates AS earlier ON earlier.version = behind.parent)
    SELECT DISTINCT version, hash, label, split, batch
    FROM (SELECT version FROM updates WHERE state NOT NULL) AS kept, (
        SELECT hash, label, split, batch FROM images WHERE batch NOT IN (SELECT id FROM batches)
        UNION SELECT hash, label, split, batch FROM released
        UNION SELECT hash, label, split, batch FROM displaced)
    WHERE ((version, batch) IN (SELECT version, batch FROM behind)
            OR batch NOT IN (SELECT batch FROM updates))
        AND (version, hash, batch) NOT IN (
            SELECT version, hash, displaced.batch
            FROM displaced JOIN behind ON edit = behind.batch)"""

_FOURTH = [
    "ALTER TABLE home ADD setup TEXT",
    """UPDATE home SET setup = json_remove(state, '$.encoder', '$.learner', '$.classes', '$.probes',
        '$.manifest')""",
    "UPDATE home SET setup = json_insert(setup, '$.learning.preset', 'balanced')",
    # Of its images in the spool. An upgrade may change the home's while the batch waits.
    "ALTER TABLE batches ADD shape TEXT",
    """UPDATE batches SET shape = (SELECT json_array(json_extract(setup, '$.preprocessing.height'),
        json_extract(setup, '$.preprocessing.width'), 3) FROM home)""",
    # An image's row as it was before that version. It has no label if the image was not learned.
    """CREATE TABLE image_history (
        hash BLOB, version INTEGER, label TEXT, split TEXT, lesson INTEGER,
        PRIMARY KEY (hash, version)) WITHOUT ROWID""",
    _IMAGES_BY_VERSION,
    "CREATE INDEX temp.learned_by_hash ON learned (hash, version)",
    """INSERT OR IGNORE INTO image_history
        SELECT known.hash, kept.version + 1, old.label, old.split, old.batch
        FROM (SELECT DISTINCT hash FROM learned) AS known, (
            SELECT version, lead(version) OVER (ORDER BY version) AS next
            FROM updates WHERE state NOT NULL) AS kept
        LEFT JOIN learned AS old ON (old.hash, old.version) = (known.hash, kept.version)
        LEFT JOIN learned AS new ON (new.hash, new.version) = (known.hash, kept.next)
        WHERE kept.next AND (old.label, old.batch) IS NOT (new.label, new.batch)""",
    # A repeat came while its first copy was waiting, and so might yet be discarded. `picture` is
    # where its pixels are in the batch's file, and a scene shares those with its boxes.
    """CREATE TABLE spooled (
        batch INTEGER, slot INTEGER, hash BLOB, label TEXT, split TEXT, is_frame INTEGER,
        is_repeat INTEGER, corrects INTEGER, picture INTEGER, place TEXT,
        PRIMARY KEY (batch, slot)) WITHOUT ROWID""",
    "CREATE INDEX spooled_by_hash ON spooled (hash)",
    """INSERT INTO spooled SELECT batch, slot, hash, label, split, 0, 0, 0, slot, NULL
        FROM images WHERE batch IN (SELECT id FROM batches)""",
    """CREATE TRIGGER batch_gone AFTER DELETE ON batches
        BEGIN DELETE FROM spooled WHERE batch = old.id; END""",
    "ALTER TABLE images RENAME TO old_images",
    """CREATE TABLE images (
        hash BLOB PRIMARY KEY, label TEXT, split TEXT, lesson INTEGER) WITHOUT ROWID""",
    """INSERT INTO images SELECT hash, label, split, batch
        FROM old_images WHERE batch NOT IN (SELECT id FROM batches)""",
    # A lesson has its batch's id, and is separate until it is folded into the base.
    """CREATE TABLE lessons (
        id INTEGER PRIMARY KEY, name TEXT, learned_at REAL, source TEXT, version INTEGER,
        is_separate INTEGER)""",
    """INSERT INTO lessons SELECT batch, json_extract(summary, '$.batch'),
        strftime('%s', json_extract(summary, '$.created_at')),
        CASE WHEN json_extract(summary, '$.batch') LIKE '%-inbox-%' THEN 'inbox' ELSE 'unknown' END,
        min(version), 0
        FROM updates WHERE batch NOT NULL GROUP BY batch""",
    # `typed` is the command as it was given, until its giver has had the answer.
    """CREATE TABLE commands (
        id INTEGER PRIMARY KEY AUTOINCREMENT, command TEXT, typed TEXT, newest_batch INTEGER,
        answer TEXT, refused INTEGER DEFAULT 0, done INTEGER DEFAULT 0)""",
    """CREATE TABLE command_images (
        command INTEGER, hash BLOB, source TEXT, padding BLOB, image BLOB)""",
    """INSERT INTO commands (command) SELECT json_object('action', action, 'number', number)
        FROM orders WHERE answer IS NULL ORDER BY id""",
    """INSERT INTO commands (command) SELECT json_object('action', 'name', 'name', label)
        FROM sightings WHERE label NOT NULL GROUP BY label""",
    """INSERT INTO command_images SELECT commands.id, hash, source, padding, image
        FROM sightings JOIN sighting_images USING (id)
        JOIN commands ON label = json_extract(command, '$.name')""",
    "DELETE FROM sightings WHERE label NOT NULL",
    # From here on it is the class that a later version took the sighting for.
    "ALTER TABLE sightings RENAME label TO suggestion",
    "ALTER TABLE batches ADD is_accepted INTEGER DEFAULT 0",
    """UPDATE batches SET edit = json_remove(
        json_set(edit, '$.action', json_extract(edit, '$.kind')), '$.kind')""",
    *(f"DROP TABLE {name}" for name in ("learned", "old_images", "released", "displaced")),
    *(f"DROP TABLE {name}" for name in ("repeats", "orders")),
]

_FIFTH = [
    # The version that was promoted last.
    "ALTER TABLE home ADD stable INTEGER",
    # The settings that a trainer of several homes made this one with, until it is set up.
    "ALTER TABLE home ADD wanted TEXT",
    *(f"ALTER TABLE {name} ADD author TEXT" for name in ("batches", "lessons", "commands")),
    # Only a batch of feedback has one.
    "ALTER TABLE batches ADD camera TEXT",
    # For a lesson that `combine` brought: where it was learned, and whether before an upgrade.
    "ALTER TABLE lessons ADD site TEXT",
    "ALTER TABLE lessons ADD is_estimated INTEGER DEFAULT 0",
    "CREATE INDEX lessons_by_time ON lessons (learned_at)",
    # `request` tells a repeat of an API request. `batch` or `version` is what the command made.
    *(f"ALTER TABLE commands ADD {column}" for column in ("given_at REAL", "request TEXT")),
    *(f"ALTER TABLE commands ADD {column} INTEGER" for column in ("batch", "version")),
    "CREATE INDEX commands_to_do ON commands (id) WHERE NOT done",
    "CREATE INDEX updates_by_batch ON updates (batch)",
]
