-- Results count for a version by digest, so those of rows that have changed since drop out.
-- Only results by the same metric, on the same folds and from the same training version are ranked
-- together. Zero-shot models are ranked apart. So is format 1, which gave credit for lucky calls.
CREATE VIEW leaderboard AS
WITH result AS (
    SELECT digest, model, trained_on, zero_shot, folds, partition, pairs, missing, clusters,
           format_version,
           max(metric) FILTER (ranks) AS ranked_by,
           max(value) FILTER (ranks) AS score,
           max(low) FILTER (ranks) AS low,
           max(high) FILTER (ranks) AS high,
           max(value) FILTER (metric = 'micro_f1') AS micro_f1,
           max(value) FILTER (metric = 'weighted_f1') AS weighted_f1,
           max(value) FILTER (metric = 'macro_f1') AS macro_f1,
           max(value) FILTER (metric = 'accuracy') AS accuracy,
           max(value) FILTER (metric = 'auroc') AS auroc,
           max(value) FILTER (metric = 'fmax') AS fmax,
           max(value) FILTER (metric = 'spearman') AS spearman,
           max(value) FILTER (metric = 'rmse') AS rmse,
           max(value) FILTER (metric = 'novelty_auroc') AS novelty_auroc,
           max(value) FILTER (metric = 'curve_area') AS curve_area
    FROM main.score
    GROUP BY ALL
)
SELECT v.name AS version, v.identity, r.partition,
       rank() OVER (
           PARTITION BY v.name, r.partition, r.folds, r.trained_on, r.zero_shot, r.ranked_by,
                        r.format_version = 1, r.pairs -- an external set's file may have changed
           ORDER BY r.score DESC
       ) AS rank,
       r.model, r.ranked_by, r.score, r.low, r.high, 1 - r.missing / r.pairs AS coverage,
       r.micro_f1, r.weighted_f1, r.macro_f1,
       r.accuracy, r.auroc, r.fmax, r.spearman, r.rmse, r.novelty_auroc, r.curve_area, r.pairs,
       r.missing, r.clusters, r.folds, r.zero_shot, r.format_version,
       CASE WHEN r.trained_on = r.digest THEN v.name ELSE coalesce(
           (SELECT min(t.name) FROM main.split t WHERE t.digest = r.trained_on), r.trained_on
       ) END AS trained_on
FROM result r JOIN main.split v USING (digest)
ORDER BY version, r.partition, r.folds, r.trained_on, r.zero_shot, r.ranked_by,
         r.format_version = 1, rank, r.model;
