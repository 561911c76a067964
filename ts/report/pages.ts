/** An audit's pages. They are apart from their builders so that the command line starts without sharp and d3. */
import type { TaskOptions } from '../base/task.js';
import { auditDocument } from './audit/report.js';
import { catalogueDocument } from './catalogue/report.js';
import type { CataloguePage } from './catalogue/types.js';
import { toHtml } from './render/html.js';
import type { Report } from './types.js';

export function renderReport(report: Report, task?: TaskOptions): AsyncIterable<string> {
  return toHtml(auditDocument(report), task);
}

export function renderCataloguePage(page: CataloguePage): AsyncIterable<string> {
  return toHtml(catalogueDocument(page));
}
