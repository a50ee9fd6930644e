# Each stage runs one step of recolab, configured by params.yaml.
stages:
  # Its stamp holds the hash of every file that params.yaml names.
  download:
    cmd: recolab stage download
    always_changed: true
    deps: [data]
    params: [dataset]
    outs: [build/source.json]

  # A hash of the installed recolab, so that an upgrade which may change a result reruns it.
  code:
    cmd: recolab stage code
    always_changed: true
    outs: [build/code.txt]

  validate:
    cmd: recolab stage validate
    deps: [build/source.json, build/code.txt]
    params: [data, expectations]
    outs: [build/validate]

  split:
    foreach: ${models}
    do:
      cmd: recolab stage split ${key}
      deps: [build/validate, build/code.txt]
      params: [task, "models.${key}", split, test_fraction, allow_seen, seed]
      outs: ["build/${key}/split"]

  train_rating: &train
    matrix: &rating
      task: [rating]
      model: ${models.rating}
    cmd: recolab stage train ${item.task} ${item.model}
    deps: [build/validate, "build/${item.task}/split", build/code.txt]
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
    deps: ["build/${item.task}/split", "build/${item.task}/${item.model}/train", build/code.txt]
    params: [k, seed]
    outs: ["build/${item.task}/${item.model}/evaluate"]
    metrics:
      - reports/metrics/${item.task}-${item.model}.json: {cache: false}

  evaluate_ranking:
    <<: *evaluate
    matrix: *ranking

  # Always runs, so that a deleted MLflow store or runs/dvc is filled again. It trains nothing.
  report:
    cmd: recolab stage report
    always_changed: true
    deps: [build/rating, build/ranking]
    outs:
      - reports/plots: {cache: false}

plots:
  - reports/plots/rating.csv: {template: bar_horizontal, x: test, y: model, title: rating}
  - reports/plots/ranking.csv: {template: bar_horizontal, x: test, y: model, title: ranking}
  - reports/plots/curves: {x: epoch, y: validation}
