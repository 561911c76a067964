export * from '../audit/report.js';
