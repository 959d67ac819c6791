import numpy as np
from playwright.sync_api import expect

from tests.browser.workbench.steps import as_file, button, field, link, refusal_beside, shown_id, unfold
from tests.calls import answer, houses, train, try_train, upload


def columns_of(client, page):
    return {column["name"]: column for column in answer(client.get(f"/datasets/{shown_id(page)}"))["columns"]}


def trained_model(client, page):
    page.wait_for_url("**/workbench/models/mdl_*", wait_until="commit")
    return answer(client.get(f"/models/{shown_id(page)}"))


def test_a_dropped_file_is_shown_and_corrections_add_up(page, server):
    page.goto(server.url)
    dropped = page.evaluate_handle(
        "text => { const held = new DataTransfer(); held.items.add(new File([text], 'shops: May.csv')); return held }",
        "zip,sales\n75001,12.5\n69002,-999\n75001,14\n",
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.locator("h1")).to_have_text("shops- May")
    expect(page.get_by_role("region", name="First rows").get_by_role("row").nth(1)).to_have_text("7500112.5")

    field(page, "Kind of zip").select_option("categorical")
    button(page, "Read it again").click()
    expect(page.get_by_role("row", name="75001 (2)")).to_be_visible()
    unfold(page, "Read the file again")
    field(page, "Also means missing").fill("-999")
    button(page, "Read it again").click()
    expect(page.locator(".about")).to_contain_text("1 missing value")
    columns = columns_of(server.client, page)
    assert (columns["zip"]["kind"], columns["sales"]["min"]) == ("categorical", 12.5)
    assert len(answer(server.client.get("/datasets", params={"name": "shops- May"}))["items"]) == 1

    # A reload loses the file but not the options, and the earlier reading then stays.
    page.reload()
    unfold(page, "Read the file again")
    field(page, "The file").set_input_files(as_file("shops.csv", "zip,sales\n1,-999\n2,3\n"))
    button(page, "Read it again").click()
    expect(page.locator(".about")).to_contain_text("2 rows · 2 columns · 1 missing value")
    assert len(answer(server.client.get("/datasets", params={"name": "shops- May"}))["items"]) == 2


def test_a_refused_file_is_read_again_with_an_option(page, server):
    page.goto(server.url)
    field(page, "File to upload").set_input_files(as_file("ragged.csv", "a,b\n" + "1,2\n" * 30 + "1,2,3,4\n5,6\n"))
    expect(page.get_by_role("alert")).to_contain_text("1,2,3,4")
    field(page, "Broken rows").select_option(label="Leave them out")
    button(page, "Read it again").click()
    expect(page.locator(".about")).to_contain_text("31 rows")
    expect(page.locator(".warnings")).to_be_visible()
    page.go_back()
    expect(page.locator(".drop")).to_be_visible()


def test_an_upload_shows_its_progress_and_can_be_cancelled(page, server):
    page.goto(server.url)
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 50_000}
    browser = page.context.new_cdp_session(page)
    browser.send("Network.enable")
    browser.send("Network.emulateNetworkConditions", slow)
    field(page, "File to upload").set_input_files(as_file("slow.csv", "x\n" + "1\n" * 2_000_000))
    expect(page.locator("[data-does=upload] progress")).not_to_have_js_property("value", 0)
    button(page, "Cancel").click()
    expect(page.get_by_role("alert")).to_have_text("Cancelled.")
    assert answer(server.client.get("/datasets", params={"name": "slow"}))["items"] == []


def test_by_keyboard_alone_a_target_is_chosen_and_auto_trains(page, server):
    page.goto(f"{server.url}/workbench/datasets/{upload(server.client, houses(40)[['area', 'y']], name='keyed')}")
    # The link that skips the header, then past the heading's two buttons.
    for key in ("Tab", "Enter", "Tab", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(field(page, "Column to predict")).to_be_focused()
    for key in ("y", "Tab", "Enter"):
        page.keyboard.press(key)
    model = trained_model(server.client, page)
    assert (model["name"], model["target"]) == ("keyed-y", "y")
    leaderboard = page.locator("table", has_text="Difference from the best")
    expect(leaderboard.locator("tbody tr")).to_have_count(len(model["leaderboard"]))
    expect(page.get_by_role("img", name="Residuals")).to_be_visible()
    expect(page.locator("h1")).to_have_count(1)


def test_options_reach_the_request_and_each_refusal_is_beside_its_field(page, server, dataset):
    page.goto(f"{server.url}/workbench/datasets/{dataset}")
    button(page, "Train").click()
    expect(refusal_beside(page, "Column to predict")).to_be_visible()
    for summary in ("Algorithm", "Columns", "Formula", "Split and weights"):
        unfold(page, summary)
    expect(field(page, "Family")).to_be_hidden()
    field(page, "Algorithm").select_option(label="glm")
    field(page, "Family").select_option(label="gamma")
    field(page, "Column to predict").select_option(label="y")

    # The first is refused by validation, the second by the plan, and the third only once the job has read the rows.
    for label, wrong, reason in (
        ("Share to hold out", "2", "less than 1"),
        ("Formula", "y ~ aera", "area"),
        ("Only rows where", "age > 500", "none of the 120 rows"),
    ):
        field(page, label).fill(wrong)
        button(page, "Train").click()
        expect(refusal_beside(page, label)).to_contain_text(reason)
        expect(field(page, label)).to_be_focused()
        field(page, label).clear()

    for label in ("Use only those ticked (features)", "area", "town"):
        field(page, label).check()
    field(page, "Share to hold out").fill("0.25")
    field(page, "Folds").fill("3")
    field(page, "Weights").select_option(label="age")
    button(page, "Train").click()
    request = trained_model(server.client, page)["request"]
    assert (request["family"], request["features"], request["weights"]) == ("gamma", ["area", "town"], "age")
    assert (request["holdout"]["fraction"], request["cv"]["folds"]) == (0.25, 3)


def test_a_failed_training_is_listed_with_its_reason(page, server, dataset):
    problem = answer(try_train(server.client, dataset, "ols", where="age > 600", name="doomed"), 422)
    for path in ("/", "/workbench/jobs"):
        page.goto(server.url + path)
        listed = page.get_by_role("listitem").filter(has_text="doomed")
        expect(listed).to_contain_text(problem["detail"].replace("`", ""))


def test_the_list_stays_put_while_jobs_change_and_a_job_is_cancelled(page, start_server):
    # With no worker, jobs stay in the queue.
    server = start_server(role="api", samples=False)
    dataset = upload(server.client, houses())

    def queue(name):
        request = {"dataset": dataset, "target": "y", "name": name}
        answer(server.client.post("/train", json=request, headers={"prefer": "respond-async"}), 202)

    queue("first")
    page.set_viewport_size({"width": 800, "height": 300})
    page.goto(server.url)
    watched = link(page.get_by_role("region", name="Datasets"), dataset)
    watched.focus()
    page.evaluate("scrollTo(0, 1e6)")
    before = watched.bounding_box()
    queue("second")
    expect(button(page, "Cancel second")).to_be_attached()
    assert abs(watched.bounding_box()["y"] - before["y"]) < 2
    expect(watched).to_be_focused()

    button(page, "Cancel first").click()
    expect(button(page, "Cancel first")).to_have_count(0)
    page.goto(f"{server.url}/workbench/datasets/{dataset}")
    field(page, "Column to predict").select_option(label="y")
    button(page, "Train").click()
    button(page, "Cancel").click()
    expect(page.get_by_role("alert")).to_have_text("The training was cancelled.")
    assert [job["state"] for job in answer(server.client.get("/jobs"))["items"]] == ["cancelled", "queued", "cancelled"]


def test_any_column_of_a_wide_table_can_be_reached(page, server):
    values = np.random.default_rng(0).normal(size=(1003, 12))
    table = {f"gene{number}": column for number, column in enumerate(values, 1)}
    page.goto(f"{server.url}/workbench/datasets/{upload(server.client, dict(list(table.items())[:261]))}")
    field(page, "Find a column").fill("GENE261")
    expect(page.locator("tr[data-found-by]:visible")).to_have_count(1)
    expect(field(page, "Kind of gene261")).to_be_visible()
    field(page, "Column to predict").select_option(label="gene261")

    wider = upload(server.client, table)
    model = train(server.client, wider, "ridge", "gene1", alpha=1)
    for path, pager in ((f"datasets/{wider}", "Later columns"), (f"models/{model['id']}/predict", "Later inputs")):
        page.goto(f"{server.url}/workbench/{path}")
        page.get_by_text(pager).click()
        expect(page.locator("[data-found-by=gene1003]:visible")).to_have_count(1)
    expect(page.locator("[data-contributions]")).to_contain_text("992 other inputs")
