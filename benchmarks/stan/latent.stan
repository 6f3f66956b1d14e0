// The centering tutorial's latent model, with the priors of docs/model.md, on standardised and complete data.
// Urge is regressed on its own lag and on same-day depression, both centred on latent person means.
// Each person's regression is one GLM call, which has a hand-written gradient, and depression enters
// through its sufficient statistics. Effects that the data pin down are centred, and the others are not.
data {
  int P, T;
  array[P] vector[T] urge, dep;
  real start_variance;
}
transformed data {
  array[P] matrix[T - 1, 2] predictors;
  array[P] vector[T - 1] later;
  vector[P] first_urge, first_dep, mean_dep;
  real dep_squares = 0;
  for (p in 1:P) {
    predictors[p] = append_col(urge[p, 1:(T - 1)], dep[p, 2:T]);
    later[p] = urge[p, 2:T];
    first_urge[p] = urge[p, 1];
    first_dep[p] = dep[p, 1];
    mean_dep[p] = mean(dep[p]);
    dep_squares += dot_self(dep[p] - mean_dep[p]);
  }
}
parameters {
  vector[4] pop_mean;  // the baselines of urge and of depression, the lag, the path
  vector<lower=0>[4] pop_sd;
  vector[2] log_variance;
  vector[P] alpha, mu_raw, phi_raw, beta;
}
model {
  vector[P] mu = pop_mean[2] + pop_sd[2] * mu_raw, phi = pop_mean[3] + pop_sd[3] * phi_raw;
  vector[P] at_zero = alpha - beta .* mu;
  vector[P] intercept = at_zero - phi .* alpha;
  vector[2] sigma = exp(log_variance / 2);
  pop_mean ~ normal(0, [10, 10, 1, 2]');
  pop_sd ~ normal(0, [2, 2, 0.5, 1]');
  log_variance ~ normal(-1, 2);
  alpha ~ normal(pop_mean[1], pop_sd[1]);
  mu_raw ~ std_normal();
  phi_raw ~ std_normal();
  beta ~ normal(pop_mean[4], pop_sd[4]);

  mean_dep ~ normal(mu, sigma[2] / sqrt(T));
  target += -0.5 * (P * (T - 1) * log_variance[2] + dep_squares / square(sigma[2]));
  // The urge before the first day is integrated out.
  first_urge ~ normal(at_zero + beta .* first_dep, sqrt(square(sigma[1]) + start_variance * square(phi)));
  for (p in 1:P) later[p] ~ normal_id_glm(predictors[p], intercept[p], [phi[p], beta[p]]', sigma[1]);
}
