-- Views and macros over all versions. DuckDB 1.0 must run them, and it has no if().

CREATE VIEW assignment AS
SELECT m.split, f.fold, m.accession, main.partition_in(m.partitions, f.fold) AS partition, r.reason
FROM main.member m
JOIN main.fold f USING (split)
LEFT JOIN main.assignment_reason r USING (split, fold, accession)
WHERE m.partitions IS NOT NULL;

CREATE VIEW version_protein AS
SELECT m.split, v.release, m.accession, m.labels, m.cluster, m.sequence_id
FROM main.member m JOIN main.split v ON v.name = m.split;

CREATE VIEW placement AS
SELECT a.split, a.fold, a.partition, a.accession, p.labels, p.cluster, s.residues AS sequence,
       a.reason
FROM main.assignment a
JOIN main.version_protein p USING (split, accession)
JOIN main.sequence s ON s.id = p.sequence_id;

CREATE VIEW coding_placement AS
SELECT a.split, a.fold, a.partition, a.accession, a.coding_id, p.labels, p.cluster, c.status,
       s.residues AS sequence, a.reason
FROM main.coding_assignment a
JOIN main.version_protein p USING (split, accession)
JOIN main.coding_sequence c
  ON c.release = p.release AND c.accession = a.accession AND c.coding_id = a.coding_id
JOIN main.sequence s ON s.digest = c.sequence_digest;

CREATE VIEW protein_label AS
SELECT split, accession, cluster, unnest(labels) AS label FROM main.member;

CREATE VIEW label_diversity AS
SELECT split, label, count(*) AS proteins, count(DISTINCT cluster) AS clusters,
       count(DISTINCT cluster) >= 2 AS testable
FROM main.protein_label
GROUP BY split, label;

CREATE VIEW partition_diversity AS
SELECT split, fold, partition, count(*) AS proteins, count(DISTINCT cluster) AS clusters
FROM main.assignment JOIN main.member USING (split, accession)
GROUP BY split, fold, partition;

-- A version's full name, from that or from its recipe's.
CREATE MACRO version_named(wanted) AS coalesce(
    (SELECT arg_max(named.name, listed.position)
     FROM main.split named JOIN main.release listed ON listed.name = named.release
     WHERE wanted IN (named.name, named.recipe)),
    error('there is no version ' || wanted));

-- A version's proteins that an earlier release had under no accession and with no such sequence.
CREATE MACRO absent_from(version_name, earlier_release) AS TABLE
SELECT p.accession, p.labels, p.cluster, s.residues AS sequence
FROM main.version_protein p
JOIN main.sequence s ON s.id = p.sequence_id
WHERE p.split = version_name
  AND NOT EXISTS (
    FROM main.protein o WHERE o.release = earlier_release AND o.accession = p.accession)
  AND NOT EXISTS (
    FROM main.protein o WHERE o.release = earlier_release AND o.sequence_digest = s.digest)
  AND NOT EXISTS (
    FROM main.secondary_accession x JOIN main.protein o ON o.accession = x.secondary
    WHERE x.release = p.release AND x.accession = p.accession AND o.release = earlier_release);

CREATE MACRO new_since(version_name, earlier_release) AS TABLE
FROM main.absent_from(main.version_named(version_name), coalesce(
    (SELECT known.name FROM main.release known WHERE known.name = earlier_release),
    error('there is no release ' || earlier_release)));

CREATE VIEW new_proteins AS
SELECT v.name AS split, n.*
FROM main.split v
JOIN main.release r ON r.name = v.release, main.absent_from(v.name, r.previous) n
WHERE r.previous IS NOT NULL;

CREATE MACRO diff(a, b) AS TABLE
FROM main.listed_changes(main.version_named(a), main.version_named(b));

-- Each version with the one before it: its parent, or else its recipe on the previous release.
-- A first version follows the empty name, so that all its proteins count as added.
CREATE MACRO successions() AS (
    SELECT list({'earlier': coalesce(parent.name, former.name, ''), 'later': v.name})
    FROM main.split v
    JOIN main.release r ON r.name = v.release
    LEFT JOIN main.split parent ON parent.name = v.parent AND parent.name != v.name
    LEFT JOIN main.split former ON former.recipe = v.recipe AND former.release = r.previous);

CREATE MACRO history_of(accessions) AS TABLE
SELECT v.release, v.name AS version, c.accession,
       CASE c.change WHEN 'added' THEN 'entered'
                     WHEN 'removed' THEN coalesce(c.reason, 'removed') ELSE c.change END AS event,
       c.fold, c."before", c."after",
       CASE c.change WHEN 'removed' THEN d.reason ELSE c.reason END AS reason
FROM main.changes(main.successions(), accessions) c
JOIN main.split v ON v.name = c.later
LEFT JOIN (
    SELECT split, accession, min(reason) AS reason FROM main.dropped GROUP BY ALL
) d ON d.split = c.later AND d.accession = c.accession;

CREATE VIEW history AS FROM main.history_of(NULL);

CREATE MACRO label_history_of(only_these) AS TABLE
WITH events AS (
    SELECT *, unnest([
        CASE WHEN proteins_before = 0 THEN 'entered'
             WHEN proteins_after = 0 THEN 'removed'
             WHEN proteins_after > proteins_before THEN 'grew'
             WHEN proteins_after < proteins_before THEN 'shrank' END,
        CASE WHEN written_before != written_after THEN 'renumbered' END,
        CASE WHEN testable_after AND NOT testable_before THEN 'became testable'
             WHEN testable_before AND NOT testable_after THEN 'ceased to be testable' END
    ]) AS event
    FROM main.label_changes(main.successions(), only_these)
)
SELECT v.release, v.name AS version,
       unnest(list_distinct(list_concat(written_before, written_after))) AS label, event,
       CASE event WHEN 'renumbered' THEN array_to_string(written_before, ';') END AS "before",
       CASE event WHEN 'renumbered' THEN array_to_string(written_after, ';') END AS "after",
       proteins_before, proteins_after, clusters_before, clusters_after
FROM events JOIN main.split v ON v.name = later
WHERE event IS NOT NULL;

CREATE VIEW label_history AS FROM main.label_history_of(NULL);
