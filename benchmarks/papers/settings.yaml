# Each entry's changes to the defaults. All were chosen with --validate, which sees no test row.
# `epochs` is the best epoch on validation, within `max_epochs` and `patience`.
autorec:
  autorec: {n_factors: 500, regularization: 200, learning_rate: 0.001, epochs: 29}
neumf:
  popular: {}
  ease: &ease {regularization: 700}
  ials: &ials
    {n_factors: 512, frequency_scaling: 1, unobserved_weight: 0.3, regularization: 0.007, epochs: 15}
  gmf:
    {model: neumf, halves: gmf, n_factors: 128, n_negatives: 8, regularization: 0.014, patience: 3,
     batch_size: &batch 15534, epochs: 18}
  mlp:
    {model: neumf, halves: mlp, mlp_factors: 64, layers: [128, 64], max_epochs: 20, patience: 3,
     batch_size: *batch, epochs: 19}
  neumf:
    {n_factors: 128, mlp_factors: 16, layers: [32, 16], n_negatives: 8, regularization: 0.014,
     patience: 3, batch_size: *batch, epochs: 14}
  blend:
    members: [ease, ials, neumf]
    member_settings:
      ease: *ease
      ials: *ials
      neumf:
        {halves: gmf, n_factors: 128, n_negatives: 8, regularization: 0.014, batch_size: *batch,
         epochs: 18}
caser:
  popular: {}
  ease: {}
  ials: {}
  caser:
    {n_targets: 10, weight_decay: 0.5, max_epochs: 12, patience: 2,
     full_softmax_items: 5000, epochs: 12}
