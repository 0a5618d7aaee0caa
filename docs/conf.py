project = "hybridfeat"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
autodoc_typehints = "none"
napoleon_use_ivar = True
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, ClassifierMixin, TransformerMixin",
    "exclude-members": "get_metadata_routing, set_fit_request, set_output, set_score_request, "
    "check_unchanged, remember_params, job, heat_grids, inner_parts, pairs",
}
