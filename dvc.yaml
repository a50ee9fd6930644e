# Each stage runs one step of src/recolab/pipeline/steps, the same steps as the Prefect flow.
stages:
  # Fills data/ if it is absent and checks it against data.dvc. Later stages depend on its stamp:
  # a dependency on data/ itself would make DVC demand a remote on a fresh clone.
  download:
    cmd: recolab stage download
    always_changed: true
    params: [dataset]
    outs: [build/source.json]

  validate:
    cmd: recolab stage validate
    deps:
      - build/source.json
      - src/recolab/data
      - src/recolab/validation
      - src/recolab/pipeline/steps/validate.py
    params: [data, expectations]
    outs: [build/validate]

  split:
    foreach: ${models}
    do:
      cmd: recolab stage split ${key}
      deps:
        - build/validate
        - src/recolab/data
        - src/recolab/pipeline/steps/split.py
      params: [task, "models.${key}", split, test_fraction, allow_seen, seed]
      outs: ["build/${key}/split"]

  train_rating: &train
    matrix: &rating
      task: [rating]
      model: ${models.rating}
    cmd: recolab stage train ${item.task} ${item.model}
    deps:
      - build/validate
      - build/${item.task}/split
      - src/recolab/kernels
      - src/recolab/data
      - src/recolab/metrics
      - src/recolab/models
      - src/recolab/evaluation
      - src/recolab/recommender.py
      - src/recolab/storage.py
      - src/recolab/pipeline/steps/trial.py
      - src/recolab/pipeline/steps/train.py
    params: ["settings.${item.model}", metric, k, seed]
    outs: ["build/${item.task}/${item.model}/train"]

  train_ranking:
    <<: *train
    matrix: &ranking
      task: [ranking]
      model: ${models.ranking}

  evaluate_rating: &evaluate
    matrix: *rating
    cmd: recolab stage evaluate ${item.task} ${item.model}
    deps:
      - build/${item.task}/split
      - build/${item.task}/${item.model}/train
      - src/recolab/metrics
      - src/recolab/evaluation
      - src/recolab/pipeline/steps/evaluate.py
      - src/recolab/pipeline/steps/pool.py
    params: [k, seed]
    outs: ["build/${item.task}/${item.model}/evaluate"]
    metrics:
      - reports/metrics/${item.task}-${item.model}.json: {cache: false}

  evaluate_ranking:
    <<: *evaluate
    matrix: *ranking

  # Always runs, so that a deleted MLflow store or runs/dvc is filled again. It trains only the
  # further seeds that a close call needs, and keeps their scores in .recolab/.
  report:
    cmd: recolab stage report
    always_changed: true
    deps: [build/rating, build/ranking]
    outs:
      - reports/plots: {cache: false}

plots:
  - reports/plots/rating.csv: {template: bar_horizontal, x: test, y: model, title: Rating error}
  - reports/plots/ranking.csv: {template: bar_horizontal, x: test, y: model, title: Ranking score}
  - reports/plots/curves: {x: epoch, y: validation}
