# Each stage runs the same steps as the Prefect flow, configured by params.yaml.
# `recolab upgrade` writes these stages again, and keeps any of your own.
stages:
  # Its stamp holds the hash of every file that params.yaml names, and later stages depend on that.
  download:
    cmd: recolab stage download
    always_changed: true
    params: [dataset, test]
    outs: [build/source.json]
    meta: {recolab_format: 3}

  # A hash of the code that each later stage runs, so that a change reruns only what it affects.
  code:
    cmd: recolab stage code
    always_changed: true
    outs: [build/code]

  # Later stages depend on its tables alone, and not on how they were read.
  validate:
    cmd: recolab stage validate
    deps: [build/source.json, build/code/validate]
    params: [data, expectations]
    outs: [build/validate]
    metrics:
      - reports/data.json: {cache: false}

  split:
    foreach: ${models}
    do:
      cmd: recolab stage split ${key}
      deps: [build/validate/dataset, "build/code/${key}/split"]
      params:
        [task, "models.${key}", split, test_fraction, cutoff, horizon, windows, folds, scenario,
         allow_seen, seed]
      outs: ["build/${key}/split"]

  train_rating:
    matrix:
      task: [rating]
      model: ${models.rating}
    cmd: recolab stage train ${item.task} ${item.model}
    deps:
      - build/validate/dataset
      - build/${item.task}/split
      - build/code/${item.task}/${item.model}/train
    params: ["settings.${item.model}", metric, k, seed, tune, repeats]
    outs: ["build/${item.task}/${item.model}/train"]

  evaluate_rating:
    matrix:
      task: [rating]
      model: ${models.rating}
    cmd: recolab stage evaluate ${item.task} ${item.model}
    deps:
      - build/validate/dataset
      - build/${item.task}/split
      - build/${item.task}/${item.model}/train
      - build/code/${item.task}/${item.model}/evaluate
    params: [metric, k, seed]
    outs: ["build/${item.task}/${item.model}/evaluate"]
    metrics:
      - reports/metrics/${item.task}-${item.model}.json: {cache: false}

  train_ranking:
    matrix:
      task: [ranking]
      model: ${models.ranking}
    cmd: recolab stage train ${item.task} ${item.model}
    deps:
      - build/validate/dataset
      - build/${item.task}/split
      - build/code/${item.task}/${item.model}/train
    params: ["settings.${item.model}", metric, k, seed, tune, repeats]
    outs: ["build/${item.task}/${item.model}/train"]

  evaluate_ranking:
    matrix:
      task: [ranking]
      model: ${models.ranking}
    cmd: recolab stage evaluate ${item.task} ${item.model}
    deps:
      - build/validate/dataset
      - build/${item.task}/split
      - build/${item.task}/${item.model}/train
      - build/code/${item.task}/${item.model}/evaluate
    params: [metric, k, seed]
    outs: ["build/${item.task}/${item.model}/evaluate"]
    metrics:
      - reports/metrics/${item.task}-${item.model}.json: {cache: false}

  # Always runs, so that a deleted MLflow store or runs/dvc is filled again. It also runs your own
  # functions and tables, any baseline that `models` leaves out, and the further seeds that a close
  # call needs. Those are cached in .recolab/.
  report:
    cmd: recolab stage report
    always_changed: true
    deps: [build/rating, build/ranking]
    outs:
      - reports/plots: {cache: false}
    metrics:
      - reports/own.json: {cache: false}

plots:
  - reports/plots/rating.csv: {template: bar_horizontal, x: test, y: model, title: rating}
  - reports/plots/ranking.csv: {template: bar_horizontal, x: test, y: model, title: ranking}
  - reports/plots/curves: {x: epoch, y: validation}
