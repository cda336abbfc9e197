"""What those who come from R or statsmodels type, and glmlite's way. Errors give these; none is an alias.

A key may hold several names, between spaces. R's dots are written as underscores.
"""

from collections.abc import Mapping

ARGUMENTS = {
    "newdata new_data exog X": "data=",
    "var_weights weight prior_weights wts sample_weight": "weights=",
    "weights var_weights weight wts sample_weight frequency_weights fweights": (
        "freq_weights=, which counts how often a row occurs"
    ),
    "alpha": "level=, as in level=0.95 for alpha=0.05",
    "conf_level ci_level confidence": "level=",
    "alpha dispersion init_theta size": "theta=, which is 1 / alpha",
    "var_power p trafo": "power=",
    "dist": "family=, with 'poisson' or 'negative.binomial'",
    "link_power": "link=, as in link=gl.Power(0.5)",
    "na_action": "missing=, with 'drop' for na.omit or 'raise' for na.fail",
    "start_params": "start=",
    "maxit maxiter max_iter epsilon tol atol rtol": "control=, as in control=gl.Control(maxit=50, epsilon=1e-10)",
    "maxiter max_iter": "maxit=",
    "tol atol rtol": "epsilon=",
    "n_jobs ncpus parallel": "threads=",
    "cov_kwds groups clusters": "cluster=",
    "vcov robust": "cov_type=, as in cov_type='HC3'",
    "eval_env": "engine='patsy', which reads the caller's variables",
    "which linear": "type=, with 'response' or 'link'",
    "typ": "type=",
    "test_statistic": "test=",
    "allow_new_levels": "unseen='zero'",
    "variables var": "variable=",
    "specs variables": "factor=",
    "atexog": "at=",
    "hypothesis": "contrast=",
    "r_matrix hypothesis hypothesis_matrix": "hypotheses=",
    "p_adjust": "adjust=",
    "exp eform": "exponentiate=True",
    "ci conf": "conf_int=True",
    "cols": "parm=",
    "seed random_state": "rng=",
    "R B nsim n_boot n_resamples": "n=",
    "K k cv v n_splits": "folds=",
    "g n_bins": "bins=",
    "coef_map coef_rename": "labels=",
    "coef_omit": "omit=",
    "gof_map": "footer=",
    "model_names": "names=",
    "x successes count": "k=",
    "method ci_method": "interval=",
    "REML": "reml=",
    "method": "reml=False for maximum likelihood",
    "level": "random=, with False for nlme's level 0, or a list of the groupings to include",
    "distr method": "link=",
    "nAGQ n_agq": "quadrature=, the number of nodes",
    "re_form ReForm REForm REform use_u": "random=, with False for effects of zero and True for the estimated ones",
    "priors prior_mean prior_scale prior_df prior_location": "prior=, as in prior=scipy.stats.t(df, mean, scale)",
    "prior_intercept prior_mean_for_intercept prior_scale_for_intercept prior_df_for_intercept": (
        "prior=, as in prior={'(Intercept)': scipy.stats.cauchy(0, 10)}"
    ),
    "scaled autoscale": "prior=, which is never rescaled: write scale(x) in the formula, or give each term its own",
    "ref refLevel reflevel": "reference=",
    "lambda lambda_ lam s": "penalty=, which is glmnet's lambda",
    "alpha alpha_": (
        "l1_ratio= for glmnet's alpha, which mixes lasso and ridge, or penalty= for that of scikit-learn and "
        "statsmodels, which is the strength"
    ),
    "L1_wt mixture": "l1_ratio=",
    "nfolds foldid": "folds=, a number or each row's label",
    "penalty_factor unpenalised": "unpenalized=, with the names of the terms that are not shrunk",
    "nlambda lambda_min_ratio lambdas alphas Cs": "grid=, with the penalties to try",
    "standardise normalize": "standardize=",
    "corstr cov_struct": "correlation=, with 'independence', 'exchangeable' or 'ar1'",
    "waves": "time=",
    "design": "survey=, as in survey=gl.Survey(weights='w', cluster='psu', strata='stratum')",
    "rpar randvars": "random=, as in random={'time': 'normal'}",
    "correlation": "correlated=True",
    "R n_draws": "draws=",
    "panels": "panel=",
}
"""For an argument, ours. It is offered by the functions that take the argument with which the text starts."""

ELSEWHERE = {
    "se_fit interval": (
        "For standard errors and intervals, call predict_interval, with kind='observation' for a prediction interval."
    ),
    "vcov cov_type cov_kwds robust cluster": "The covariance is the fit's: use gl.update(model, cov_type=, cluster=).",
    "trace disp verbose": "Leave it out: nothing is printed, and step's moves are in the result's path.",
    "scale": "For an estimated dispersion, fit family='quasibinomial' or family='quasipoisson'.",
    "adjust contrast": "Use gl.emmeans, which takes contrast= and adjust=.",
    "re_formula vc_formula exog_re random groups": "Random effects go in the formula of gl.fit_mixed, as (x | g).",
    "s penalty l1_ratio lambda_ L1_wt": (
        "That is for gl.fit_regularized. For a fit's other penalties, use gl.update(model, penalty=)."
    ),
    "ziformula exog_infl": "Terms for the zeros go after a bar, as in gl.fit_zero_inflated('y ~ x | z', data).",
    "dispformula exog_precision": "Terms for the precision go after a bar, in gl.fit_beta or gl.fit_beta_binomial.",
    "fixed": "The formula has the fixed and the random effects together, as in y ~ x + (1 | g).",
    "Hess qr": "Leave it out: a result keeps all that its summary and refits need.",
    "init_theta": "Leave it out: the search for theta needs no start. To hold it, use 'negative.binomial(2)'.",
    "dispersion": "The dispersion is the family's. To estimate it, fit family='quasibinomial' or 'quasipoisson'.",
    "unconditional": "Leave it out: the intervals of a model with smooths take the smoothness as known.",
    "knots": "That is for gl.fit_smooth. In any other model, write them in the formula, as in ns(x, knots = c(2, 5)).",
    "survey design": "A survey design is for gl.fit, as survey=gl.Survey(...). Other fits take its units as cluster=.",
    "corstr cov_struct waves": "That is for gl.fit_gee, as correlation= and time=.",
    "REML reml nAGQ quadrature": "That is for gl.fit_mixed, with a term such as (1 | g).",
}
"""For an argument that the function has nothing like, the way out."""

OF_ONE_FUNCTION = {
    "fit_mixed:cluster fit_mixed:clusters fit_mixed:cov_type fit_mixed:cov_kwds fit_mixed:vcov fit_mixed:robust": (
        "A mixed model has no robust covariance. Give the clusters a term such as (1 | g), or use gl.fit with cluster=."
    ),
    "fit_mixed:engine fit_mixed:eval_env": "It reads only R's syntax, as patsy and formulaic have no random effects.",
    "fit_mixed:start fit_mixed:start_params fit_mixed:optimizer": "Leave it out: the search needs no tuning.",
    "fit_mixed:method": "Use reml=False for maximum likelihood, or quadrature= for the number of nodes.",
    "fit_mixed:ziformula fit_mixed:dispformula": "It has no model for the zeros or for the dispersion.",
    "fit_regularized:cluster fit_regularized:groups fit_regularized:cov_type": (
        "A regularized fit has no standard errors. To keep each cluster's rows together, give them one label in folds=."
    ),
    "fit_regularized:type_measure fit_regularized:scoring": (
        "The penalty is chosen by deviance. For other scores of a penalty, use gl.cross_validate."
    ),
    "fit_regularized:intercept fit_regularized:fit_intercept": "For no intercept, write 0 + in the formula.",
    "fit_smooth:sp fit_smooth:gamma fit_smooth:min_sp fit_smooth:alpha fit_smooth:lam": (
        "REML chooses the smoothness. For a smoother curve, lower k; for no penalty, write fx = TRUE in the term."
    ),
    "fit_smooth:select": "No penalty removes a whole smooth. Test it with gl.drop1, or select by AIC with gl.step.",
    "fit_smooth:discrete fit_smooth:nthreads fit_smooth:optimizer": "Leave it out: large data needs no other method.",
    "fit_smooth:engine": "It reads only R's syntax, as patsy and formulaic have no penalised smooths.",
    "fit_smooth:rho fit_smooth:correlation": "It takes rows as independent. For errors that do not, pass cluster=.",
    "fit_gee:freq_weights fit_conditional:freq_weights fit_conditional:weights": (
        "A count could repeat a row or its whole set. Repeat the rows, as with data.loc[data.index.repeat(counts)], "
        "and give each copy of a set a label of its own."
    ),
    "fit_gee:std_err": "For few clusters, cov_type='HC3' is nearly the jackknife.",
    "fit_conditional:method fit_conditional:ties": "Leave it out: the likelihood is always the exact one.",
    "fit_conditional:groups fit_conditional:strata": "Name the sets in the formula, as in case ~ x + strata(pair).",
    "fit_choice:halton": "Leave it out: the draws are scrambled Sobol points.",
    "fit_gee:id Survey:id Survey:ids Survey:psu": "Use cluster=.",
    "fit_choice:id fit_choice:ids fit_choice:idx": "Use chooser= for each choice, and panel= for the person.",
    "Survey:probs Survey:prob": "Use weights=, as in weights='1 / p'.",
    "Survey:nest": "Leave it out: units are always taken as nested in their strata.",
    "Survey:data": "Leave it out: the design's columns are read from the data of the fit.",
    "fit_zero_inflated:link fit_hurdle:link fit_hurdle:zero_dist": "The zero part is always a logistic regression.",
    "fit_beta:link_phi fit_beta:link_precision": "Leave it out: the precision always has the log link.",
    "anova:ddf drop1:ddf": "Leave it out: a linear mixed model's F tests have Satterthwaite's degrees of freedom.",
    "anova:refit": "Leave it out: fits by REML are always compared by maximum likelihood.",
    "effective_dose:cf": "Name the column as variable=, and the groups with by= or at=.",
    "drop1:sorted add1:sorted": "Sort the table, as with .sort_values('AIC').",
    "step:steps": "Leave it out: the search ends by itself, and the result's path has each move.",
    "fit_mixed:correlation fit_mixed:corr": (
        "Rows are independent given the random effects. For a correlation over time, use gl.fit_gee."
    ),
    "bootstrap:sim": "Use parametric=True.",
    "bootstrap:FUN": "Use statistic=.",
    "bootstrap:type bootstrap:use_u bootstrap:re_form": (
        "A mixed model's draws are parametric, with new effects for the groups. Any other's are of its rows, "
        "unless parametric=True."
    ),
}
"""For an argument to one function, the way out where the general one would mislead."""

VALUES = {
    "random=NA random=~0 random=none": "random=False",
    "type=lp type=linear type=linear_predictor": "type='link'",
    "type=mean type=probs": "type='response'",
    "type=prob": (
        "type='response'; or for the probability of each count, model.distribution(data).pmf, whose sums over the "
        "rows are in gl.frequencies(model)"
    ),
    "type=marginal": "type=3",
    "type=sequential": "type=1",
    "kind=prediction kind=obs kind=predict": "kind='observation'",
    "kind=confidence": "kind='mean'",
    "alternative=two_sided": "alternative='two-sided'",
    "type=class": "model.predict(data) > 0.5",
    "missing=none missing=na_fail": "missing='raise'",
    "missing=na_omit missing=na_exclude missing=omit": "missing='drop'",
    "method=IRLS method=glm_fit method=newton method=bfgs": "method='ml', the default",
    "method=brglmFit method=logistf": "method='firth'",
    "penalty=l1 penalty=l2 penalty=elasticnet penalty=lasso penalty=ridge": (
        "l1_ratio=, which is 1 for the lasso and 0 for a ridge"
    ),
    "penalty=lambda_min": "penalty='min'",
    "penalty=lambda_1se": "penalty='1se'",
    "method=bayes method=bayesglm method=bayesglm_fit method=map": "prior=, as in prior=scipy.stats.cauchy(0, 2.5)",
    "adjust=BH adjust=fdr_bh": "adjust='fdr'",
    "adjust=dunnett adjust=dunnettx": "adjust='mvt'",
    "contrast=dunnett contrast=reference": "contrast='trt.vs.ctrl'",
    "contrast=sequential": "contrast='consec'",
    "statistic=conf_int": "statistic='conf_int'",
}
"""For a value of an option, ours."""

MEMBERS = {
    "coef coefficients coef_": "model.params",
    "se std_errors stderr": "model.bse",
    "zvalues": "model.tvalues",
    "vcov normalized_cov_params": "model.cov_params()",
    "confint intervals": "model.conf_int()",
    "anova": "gl.anova(model), or for the moves of gl.step, model.path",
    "twologlik": "2 * model.llf",
    "extractAIC": "model.aic",
    "theta_ml": "model.theta, after gl.fit(formula, data, 'negative.binomial')",
    "fitted fitted_values mu": "model.fittedvalues",
    "linear_predictors": "model.predict(type='link')",
    "residuals resid resid_dev resid_anscombe": "model.resid_deviance, model.resid_pearson or model.resid_response",
    "logLik loglik llf_scaled": "model.llf",
    "AIC": "model.aic",
    "BIC bic_llf bic_deviance": "model.bic",
    "AICc aicc info_criteria pseudo_rsquared prsquared rsquared glance": "gl.glance(model)",
    "scale": "model.dispersion",
    "df_residual": "model.df_resid",
    "rank": "model.df_model, which leaves out the intercept",
    "iter fit_history mle_retvals": "model.iterations",
    "alpha": "1 / model.theta",
    "get_distribution predprob": "model.distribution(data)",
    "qresiduals qresid": "gl.quantile_residuals(model)",
    "simulateResiduals": "gl.quantile_residuals(model), or gl.plot(model, 'quantile')",
    "qqrplot plotQQunif plotResiduals": "gl.plot(model, 'quantile')",
    "dispersiontest testDispersion check_overdispersion": "gl.dispersion_test(model)",
    "rootogram testZeroInflation check_zeroinflation": "gl.plot(model, 'rootogram')",
    "SE_theta": "model.theta_se",
    "llr llr_pvalue": "gl.anova(gl.update(model, '. ~ 1'), model)",
    "summary2 tidy coeftest": "gl.tidy(model)",
    "fit": "the model itself: gl.fit has fitted it already",
    "model exog model_matrix": "gl.model_matrix(model) for the design, or gl.augment(model) for the rows",
    "get_prediction": "model.predict_interval(data)",
    "predict_proba": "model.predict(data)",
    "get_margeff margins": "gl.avg_slopes(model)",
    "get_influence get_hat_matrix_diag hatvalues cooks_distance rstandard rstudent": "gl.influence(model)",
    "get_robustcov_results vcovHC vcovCL": "gl.update(model, cov_type='HC3'), or cluster=",
    "sandwich": "gl.update(model, cov_type='HC0')",
    "t_test f_test wald_test linearHypothesis": "gl.wald_test(model, 'a = b')",
    "t_test_pairwise glht TukeyHSD": "gl.pairwise(model, 'g')",
    "wald_test_terms Anova anova_lm": "gl.anova(model, type=2)",
    "score_test compare_lr_test lrtest waldtest": "gl.anova(smaller, larger), with test= for Rao's or Wald's",
    "pred_table": "gl.confusion(model)",
    "plot_partial_residuals termplot crPlots": "gl.plot(model, 'partial')",
    "fixef fixed_effects fe_params": "model.params",
    "bse_fe": "model.bse",
    "ranef": "model.random_effects",
    "random_effects_cov se_ranef": "model.random_effects_se",
    "VarCorr vcomp cov_re_unscaled": "model.cov_re",
    "bse_re profile_re": "model.conf_int(), which has intervals for the standard deviations",
    "isSingular is_singular check_singularity": "model.singular",
    "isREML": "model.reml",
    "REMLcrit": "-2 * model.llf",
    "sigma": "model.dispersion ** 0.5",
    "ngrps n_groups": "the lengths of the tables in model.random_effects",
    "refitML": "gl.update(model, reml=False)",
    "icc r2_nakagawa r_squaredGLMM": "gl.glance(model)",
    "s_table": "model.smooths, after gl.fit_smooth",
    "r_sq dev_expl": "gl.glance(model); after gl.fit_smooth, model.rsquared_adj and model.deviance_explained",
    "gcv_ubre": "model.reml, after gl.fit_smooth",
    "gam_check k_check": "model.summary(), which says if a basis looks too small, and gl.plot(model, 'diagnostics')",
    "vis_gam draw partial_dependence": "gl.plot(model)",
    "lambda_min": "gl.update(model, penalty='min').penalty",
    "lambda_1se": "gl.update(model, penalty='1se').penalty",
    "cvm cvsd nzero": "the columns of model.cv",
    "coef_path_ a0": "model.penalty_path",
    "QIC qic": "gl.drop1(model) or gl.anova(smaller, larger), whose Wald tests compare GEE models",
    "regTermTest": "gl.wald_test(model, 'g')",
    "rpar": "model.tastes, of a mixed logit",
    "cov_mlogit": "model.cov_tastes",
    "remove_data saveRDS": "model.save(path), which writes no rows",
}
"""For an attribute of a result, or a function of R's that takes one, ours."""

FUNCTIONS = {
    "glm lm GLM ols": "gl.fit(formula, data, family)",
    "logit probit": "gl.fit(formula, data, 'binomial', link=)",
    "glm_nb negativebinomial": "gl.fit(formula, data, 'negative.binomial')",
    "glm_fit": "gl.fit_matrix(X, y, family)",
    "lmer mixedlm MixedLM lme": "gl.fit_mixed('y ~ x + (1 | g)', data)",
    "glmer glmmPQL glmmTMB BinomialBayesMixedGLM PoissonBayesMixedGLM": "gl.fit_mixed('y ~ x + (1 | g)', data, family)",
    "aov": "gl.anova(model), after gl.fit, or for error strata gl.fit_mixed('y ~ x + (1 | a/b)', data)",
    "loglm loglin": "gl.goodness_of_fit(model), after gl.fit('count ~ a + b', data, 'poisson')",
    "glmer_nb": "gl.fit_mixed('y ~ x + (1 | g)', data, 'negative.binomial')",
    "glmnet cv_glmnet lasso ridge Lasso Ridge ElasticNet LassoCV": "gl.fit_regularized",
    "gam bam GLMGam LinearGAM LogisticGAM PoissonGAM": "gl.fit_smooth('y ~ s(x)', data, family)",
    "zeroinfl ZeroInflatedPoisson ZeroInflatedNegativeBinomialP": "gl.fit_zero_inflated('y ~ x | z', data, family)",
    "hurdle HurdleCountModel": "gl.fit_hurdle('y ~ x | z', data, family)",
    "betareg BetaModel": "gl.fit_beta('y ~ x | z', data)",
    "betabin betabinomial": "gl.fit_beta_binomial('cbind(k, n - k) ~ x', data)",
    "odTest": "gl.anova(poisson_model, negative_binomial_model)",
    "polr clm OrderedModel": "gl.fit_ordinal",
    "multinom mnlogit MNLogit": "gl.fit_multinomial",
    "mlogit MixedLogit": "gl.fit_choice",
    "geeglm gee yags GEE": "gl.fit_gee(formula, data, family, cluster=, correlation=)",
    "clogit ConditionalLogit": "gl.fit_conditional('case ~ x + strata(pair)', data)",
    "svyglm svydesign": "gl.fit(formula, data, family, survey=gl.Survey(weights=, cluster=, strata=))",
    "bayesglm stan_glm": "gl.fit(formula, data, family, prior=scipy.stats.cauchy(0, 2.5)), for the posterior mode",
    "normal student_t cauchy": "a distribution of scipy's, as in gl.fit(..., prior=scipy.stats.t(3, 0, 2.5))",
    "families binomial poisson gaussian quasibinomial quasipoisson": "family='binomial' or the like, or gl.Binomial()",
    "links": "a name such as link='probit', or gl.Probit()",
    "glm_control lmerControl glmerControl glmmTMBControl": "gl.Control",
    "add_constant": "gl.fit, whose formula adds the intercept, or X.assign(Intercept=1)",
    "slopes marginaleffects": "gl.avg_slopes",
    "comparisons": "gl.avg_comparisons",
    "predictions": "gl.avg_predictions, or model.predict_interval(data) for each row",
    "stepAIC": "gl.step, with refit=True for a negative binomial",
    "dropterm": "gl.drop1, with refit=True for a negative binomial",
    "addterm": "gl.add1, with refit=True for a negative binomial",
    "deltaMethod": "gl.delta_method",
    "dose_p ED": "gl.effective_dose(model, 'dose', p=0.5)",
    "vuong": "gl.compare(one, other) for their AICs, or gl.anova(one, other) if one is within the other",
    "model_tables": "gl.emmeans",
    "contrast lsmeans": "gl.emmeans(model, 'g', contrast=)",
    "pairs se_contrast": "gl.pairwise",
    "boot Boot bootMer": "gl.bootstrap",
    "cv_glm cross_val_score": "gl.cross_validate",
    "performance": "gl.roc(model), gl.plot(model, 'roc') or gl.plot(model, 'accuracy')",
    "auc": "gl.roc(model).auc",
    "modelsummary stargazer summary_col tbl_regression": "gl.compare",
    "binom_test prop_test": "gl.proportion(k, n).test(p)",
    "distribution": "model.distribution(data), or with several outcomes, model.predict(data) for their probabilities",
    "readRDS": "gl.load",
}
"""For a function of the package, ours."""

BY_POSITION = "It goes by the order of the rows, which new data does not share. Add it to the data as a column."

IN_FORMULAS = {
    "Error": "An error stratum is a random effect: for Error(a/b), write (1 | a/b) in gl.fit_mixed.",
    "Surv": (
        "There are no survival models. For coxph's matched sets at one time, make the event the response of "
        "gl.fit_conditional; for a constant hazard, fit family='poisson' with the time as exposure=."
    ),
    "cluster": "Pass the column as cluster= in the fit.",
    "lo": "For a smooth curve, write s(x) in gl.fit_smooth, or ns(x, 4) in any model.",
    "logit": "Write qlogis(p), or define your own.",
    "rep gl seq_along seq_len cumsum diff lag": BY_POSITION,
}
"""For a function that R's formulas may call and ours do not, the way out."""


def ways(table: Mapping[str, str], typed: str) -> list[str]:
    """A table's entries for a name."""
    return [way for names, way in table.items() if typed.replace(".", "_") in names.split()]
