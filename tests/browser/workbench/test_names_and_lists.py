from playwright.sync_api import expect

from tests.browser.workbench.steps import button, field, link
from tests.calls import FEATURES, answer, houses, train, upload


def agree(page, action):
    button(page.get_by_role("dialog"), action).click()


def test_versions_are_compared_promoted_and_rolled_back(page, server, dataset):
    client, name = server.client, "prices #1?"
    for target, features in (("y", ["noise"]), ("y", FEATURES), ("area", ["age"])):
        train(client, dataset, "ols", target, features=features, name=name)
    page.goto(f"{server.url}/workbench/models?search=prices+%231")
    link(page, f"{name}:1").click()
    link(page, "Versions and drift").click()
    expect(page.get_by_role("region", name="Versions").locator("tbody tr")).to_have_count(3)

    field(page, "Against").select_option("1")
    button(page, "Compare").click()
    expect(page.get_by_role("alert")).to_contain_text("only on one target")
    field(page, "Challenger").select_option("2")
    button(page, "Compare").click()
    expect(page.get_by_text("Version 2 is better than version 1.")).to_be_visible()

    def promote(version):
        field(page, "Version to promote").select_option(str(version))
        button(page, "Promote").click()
        agree(page, "Promote")

    def expect_live(version):
        expect(page.locator(".served")).to_contain_text(f"live serves version {version}")
        assert answer(client.get("/models/prices%20%231%3F"))["version"] == version

    promote(2)
    expect_live(2)
    promote(3)
    expect(page.get_by_role("dialog")).to_contain_text("predicts 'area' in place of 'y'")
    agree(page, "Move it anyway")
    expect_live(3)
    button(page, "Roll back to 2: live").click()
    agree(page, "Roll back")
    expect_live(2)
    expect(page.get_by_role("region", name="History")).to_contain_text("live moved from version 2 to 3, by force")

    # A move that the page has not seen is not overwritten.
    answer(client.put("/models/prices%20%231%3F/aliases/live", json={"version": 1}))
    promote(3)
    expect(page.get_by_role("alert")).to_contain_text("is at version 1")
    expect_live(1)

    button(page, f"Delete {name}:1").click()
    agree(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("has the alias")
    agree(page, "Close")
    button(page, "Delete the alias live").click()
    agree(page, "Delete")
    expect(page.get_by_text("No alias is set.")).to_be_visible()


def test_drift_is_shown_for_predictions_and_for_a_dataset(page, server, dataset):
    train(server.client, dataset, "ols", features=FEATURES, name="drifting")
    upload(server.client, houses().eval("area = area + 60"), name="larger-houses")
    page.goto(f"{server.url}/workbench/names/drifting")
    expect(page.get_by_text("has predicted no rows")).to_be_visible()
    field(page, "In the rows of").select_option(label="larger-houses")
    button(page, "Measure").click()
    expect(page.locator(".bars li", has_text="drifted").locator("[title]")).to_have_text(["(prediction)", "area"])


def test_datasets_are_searched_sorted_paged_and_deleted_only_after_asking(page, server):
    for rows in range(1, 28):
        upload(server.client, b"x\n" + b"1\n" * rows, name=f"shelved-{rows}")
    names = page.locator("tbody a")
    page.goto(f"{server.url}/workbench/datasets")
    page.get_by_role("searchbox").fill("SHELVED")
    page.keyboard.press("Enter")
    page.wait_for_url("**search=SHELVED**")
    link(page, "Rows").click()
    page.wait_for_url("**sort=-rows")
    page.locator("[aria-sort=descending] a").click()
    expect(names).to_have_text([f"shelved-{rows}" for rows in range(1, 26)])
    link(page, "Next page").click()
    page.wait_for_url("**cursor=**")

    button(page, "Delete shelved-26").click()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    button(page, "Delete shelved-27").click()
    agree(page, "Delete")
    expect(names).to_have_text(["shelved-26"])
    assert [server.client.get(f"/datasets/shelved-{rows}").status_code for rows in (26, 27)] == [200, 404]


def test_models_of_one_target_show_one_metric(page, server):
    dataset = upload(server.client, houses().eval("was_bought = 1 * (sold == 'yes')"))
    models = [train(server.client, dataset, name, "was_bought", features=FEATURES) for name in ("ols", "logistic")]
    assert [model["headline"]["metric"] for model in models] == ["r2", "auc"]
    page.goto(f"{server.url}/workbench/models?search=was_bought&sort=algorithm")
    expect(page.locator("tbody td", has_text="out-of-fold")).to_contain_text(
        [f"AUC {model['metrics']['cv']['auc']:.3f}" for model in reversed(models)]
    )


def test_a_misspelt_address_gives_a_browser_a_way_home_and_a_program_a_problem(page, server):
    assert page.goto(f"{server.url}/models/none").json()["code"] == "model_not_found"
    for path, status in {
        "/workbench/models?sort=size": 422,
        "/workbench/models/none/predict": 404,
        "/datasets/sonr/report": 404,
        "/datasets/sonar/reprot": 404,
    }.items():
        problem = answer(server.client.get(path), status)
        assert page.goto(server.url + path).status == status
        expect(page.locator("main")).to_contain_text(problem["detail"])
    link(page, "Go to the home page").click()
    expect(page).to_have_url(f"{server.url}/")
