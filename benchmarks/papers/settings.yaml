autorec:
  autorec: {n_factors: 500}
  mf: {}
  bpmf: {}
neumf:
  popular: {}
  ease: {}
  ials: {}
  gmf: {model: neumf, halves: gmf, n_factors: 64}
  mlp: {model: neumf, halves: mlp}
  neumf: {n_factors: 64}
caser:
  popular: {}
  ease: {}
  ials: {}
  caser: {n_targets: 10, weight_decay: 0.5, max_epochs: 12, patience: 2, epochs: 12}
