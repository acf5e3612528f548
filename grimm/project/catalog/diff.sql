-- What changed between versions. The catalog stores these macros, and `grimm diff` runs them
-- in memory. `pairs` is a list of {'earlier': name, 'later': name}.

CREATE MACRO pairs_in(pairs) AS TABLE
SELECT pair.earlier, pair.later FROM (SELECT unnest(pairs) AS pair);

-- The renumberings that either version knows. The later one has the last word.
CREATE MACRO renumberings(pairs) AS TABLE
SELECT earlier, later, old, arg_max(current, (split = later)::INTEGER) AS current
FROM main.pairs_in(pairs) JOIN main.renumbering ON split IN (earlier, later)
WHERE split = later OR old NOT IN (SELECT r.current FROM main.renumbering r WHERE r.split = later)
GROUP BY earlier, later, old;

CREATE MACRO target_text(labels, value) AS coalesce(value::VARCHAR, array_to_string(labels, ';'));

-- Of the proteins that `accessions` lists, or of all if it is null.
CREATE MACRO changes(pairs, accessions) AS TABLE
WITH chosen AS NOT MATERIALIZED (
    FROM main.member WHERE accessions IS NULL OR list_contains(accessions, accession)
), differing AS MATERIALIZED (
    SELECT earlier, later, accession, now.split IS NULL AS is_removed, was.split IS NULL AS is_added,
           was.labels AS labels_before, now.labels AS labels_after,
           coalesce(was.value::VARCHAR, was.text_value) AS value_before,
           coalesce(now.value::VARCHAR, now.text_value) AS value_after,
           was.sequence_id AS sequence_before, now.sequence_id AS sequence_after,
           was.partitions AS partitions_before, now.partitions AS partitions_after
    FROM (FROM chosen JOIN main.pairs_in(pairs) ON split = earlier) was
    FULL JOIN (FROM chosen JOIN main.pairs_in(pairs) ON split = later) now
        USING (earlier, later, accession)
    WHERE was.split IS NULL OR now.split IS NULL
       OR was.labels != now.labels OR was.value IS DISTINCT FROM now.value
       OR was.text_value IS DISTINCT FROM now.text_value
       OR was.sequence_id != now.sequence_id OR was.partitions != now.partitions
), changed AS NOT MATERIALIZED (
    FROM differing WHERE NOT is_added AND NOT is_removed
), texts AS MATERIALIZED (
    SELECT id, residues FROM main.sequence
    WHERE id IN (SELECT unnest([sequence_before, sequence_after]) FROM changed
                 WHERE sequence_before != sequence_after)
)
SELECT earlier, later, 'added' AS change, accession, NULL::INTEGER AS fold,
       NULL::VARCHAR AS "before", main.target_text(labels_after, value_after) AS "after",
       NULL::VARCHAR AS reason
FROM differing
WHERE is_added

UNION ALL
SELECT earlier, later, 'removed', accession, NULL, main.target_text(labels_before, value_before),
       heirs.names,
       CASE WHEN heirs.entries = 1 THEN 'merged' WHEN heirs.entries > 1 THEN 'demerged' END
FROM differing
LEFT JOIN (
    SELECT split, secondary, count(*) AS entries,
           string_agg(accession, ';' ORDER BY accession) AS names
    FROM main.former_accession
    WHERE secondary IN (SELECT accession FROM differing WHERE is_removed)
    GROUP BY split, secondary
) heirs ON heirs.split = later AND heirs.secondary = accession
WHERE is_removed

-- A protein is only renumbered if its labels are the same under their current numbers.
UNION ALL
SELECT earlier, later,
       CASE WHEN bool_and(in_before AND in_after) THEN 'renumbered' ELSE 'relabelled' END,
       accession, NULL, "before", "after", NULL
FROM (
    SELECT k.earlier, k.later, accession, "before", "after",
           bool_or(list_contains(labels_before, label)) AS in_before,
           bool_or(list_contains(labels_after, label)) AS in_after
    FROM (
        SELECT *, main.target_text(labels_before, NULL) AS "before",
               main.target_text(labels_after, NULL) AS "after",
               unnest(list_concat(labels_before, labels_after)) AS label
        FROM changed
        WHERE labels_before != labels_after AND value_before IS NULL AND value_after IS NULL
    ) k
    LEFT JOIN main.renumberings(pairs) r
      ON r.earlier = k.earlier AND r.later = k.later AND r.old = k.label
    GROUP BY k.earlier, k.later, accession, "before", "after", coalesce(r.current, k.label)
)
GROUP BY earlier, later, accession, "before", "after"

UNION ALL
SELECT earlier, later, 'relabelled', accession, NULL, main.target_text(labels_before, value_before),
       main.target_text(labels_after, value_after), NULL
FROM changed
WHERE value_before IS DISTINCT FROM value_after

UNION ALL
SELECT earlier, later, 'sequence_changed', accession, NULL, was.residues, now.residues, NULL
FROM changed
JOIN texts was ON was.id = sequence_before
JOIN texts now ON now.id = sequence_after
WHERE sequence_before != sequence_after

UNION ALL
SELECT earlier, later, 'moved', k.accession, k.fold, main.partition_in(partitions_before, k.fold),
       main.partition_in(partitions_after, k.fold),
       CASE WHEN main.partition_in(partitions_after, k.fold) = 'mixed' THEN 'new: ' || r.reason
            WHEN r.reason IS NOT NULL THEN r.reason
            WHEN later IN (SELECT split FROM main.new_member) THEN 'it follows its members'
            ELSE 'split separately' END
FROM (
    SELECT *, unnest(generate_series(
        1, least(length(partitions_before), length(partitions_after))))::INTEGER AS fold
    FROM changed WHERE partitions_before != partitions_after
) k
LEFT JOIN main.assignment_reason r
  ON r.split = later AND r.fold = k.fold AND r.accession = k.accession
WHERE partitions_before[k.fold] != partitions_after[k.fold];

-- The rows of `grimm diff --rows`.
CREATE MACRO listed_changes(a, b) AS TABLE
FROM (
    SELECT * EXCLUDE (earlier, later) FROM main.changes([{'earlier': a, 'later': b}], NULL)
    UNION ALL
    SELECT 'contaminated', accession, fold, NULL, partition, NULL FROM main.contaminated(a, b)
)
ORDER BY list_position(
    ['added', 'removed', 'relabelled', 'renumbered', 'sequence_changed', 'moved', 'contaminated'],
    change
), fold, accession;

-- Each label of either version, under its current number. Unless `only_these` is null, the counts
-- are right only for the labels that it lists with all their numbers.
CREATE MACRO label_changes(pairs, only_these) AS TABLE
WITH sides AS (
    SELECT earlier, later, earlier AS split, false AS is_later FROM main.pairs_in(pairs)
    UNION ALL
    SELECT earlier, later, later, true FROM main.pairs_in(pairs)
), alike AS (
    -- The members of a cluster mostly have the same labels, and are counted together.
    SELECT split, cluster, labels, count(*) AS proteins FROM main.member
    WHERE only_these IS NULL OR list_has_any(labels, only_these)
    GROUP BY ALL
), written AS (
    SELECT earlier, later, is_later, cluster, proteins, unnest(labels) AS written, labels
    FROM alike JOIN sides USING (split)
), named AS (
    SELECT w.*, coalesce(r.current, written) AS label,
           row_number() OVER (PARTITION BY w.earlier, w.later, is_later, cluster, labels, label) = 1
               AS counts
    FROM written w
    LEFT JOIN main.renumberings(pairs) r
      ON r.earlier = w.earlier AND r.later = w.later AND r.old = written
), counted AS (
    SELECT earlier, later, is_later, label, list_sort(list(DISTINCT written)) AS names,
           (sum(proteins) FILTER (counts))::BIGINT AS proteins, count(DISTINCT cluster) AS clusters
    FROM named
    GROUP BY ALL
)
SELECT earlier, later, label,
       any_value(names) FILTER (NOT is_later) AS written_before,
       any_value(names) FILTER (is_later) AS written_after,
       coalesce(max(proteins) FILTER (NOT is_later), 0) AS proteins_before,
       coalesce(max(proteins) FILTER (is_later), 0) AS proteins_after,
       coalesce(max(clusters) FILTER (NOT is_later), 0) AS clusters_before,
       coalesce(max(clusters) FILTER (is_later), 0) AS clusters_after,
       clusters_before >= 2 AS testable_before, clusters_after >= 2 AS testable_after
FROM counted
GROUP BY earlier, later, label;
